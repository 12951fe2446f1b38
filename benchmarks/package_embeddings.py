"""Debian's one-line package descriptions, embedded by all-MiniLM-L6-v2 and cached.

The first call needs `apt-cache`, and the packages onnxruntime, "tokenizers<1" and huggingface_hub.
"""

import re
import subprocess
from pathlib import Path

import numpy as np

CACHE = Path.home() / ".cache" / "distml" / "package-embeddings.npy"
MODEL, BATCH = "Xenova/all-MiniLM-L6-v2", 128


def package_embeddings():
    """Return about 63,000 shuffled float32 rows of 384 columns and length 1."""
    if not CACHE.exists():
        listing = subprocess.check_output(["apt-cache", "dumpavail"], text=True)
        CACHE.parent.mkdir(parents=True, exist_ok=True)
        names, lines = (
            re.findall(f"(?m)^{key}: (.*)", listing) for key in ("Package", "Description")
        )
        rows = embed([f"{name}: {line}" for name, line in zip(names, lines, strict=True)])
        np.save(CACHE, np.random.default_rng(0).permutation(rows))
    return np.load(CACHE)


def embed(texts):
    from huggingface_hub import hf_hub_download
    from onnxruntime import InferenceSession, SessionOptions
    from tokenizers import Tokenizer

    tokenizer = Tokenizer.from_file(hf_hub_download(MODEL, "tokenizer.json"))
    tokenizer.no_padding()
    options = SessionOptions()
    options.intra_op_num_threads = 1
    session = InferenceSession(hf_hub_download(MODEL, "onnx/model_quantized.onnx"), options)
    tokens, rows = [encoding.ids for encoding in tokenizer.encode_batch(texts)], []
    for length in sorted(set(map(len, tokens))):  # so that no batch needs padding
        alike = np.array([ids for ids in tokens if len(ids) == length])
        for ids in np.split(alike, range(BATCH, len(alike), BATCH)):
            feed = {"input_ids": ids, "attention_mask": 0 * ids + 1, "token_type_ids": 0 * ids}
            rows.append(session.run(None, feed)[0].mean(axis=1))
    rows = np.concatenate(rows)
    return rows / np.linalg.norm(rows, axis=1, keepdims=True)
