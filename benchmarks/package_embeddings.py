"""Embed Debian's package descriptions with all-MiniLM-L6-v2, for the suite's searches.

That gives about 63,000 shuffled float32 rows of 384 columns and length 1, in the user's cache.
It needs `apt-cache`, and the packages onnxruntime, "tokenizers<1" and huggingface_hub.
"""

import re
import subprocess

import numpy as np
from huggingface_hub import hf_hub_download
from onnxruntime import InferenceSession
from public_data import CACHE, PACKAGES
from tokenizers import Tokenizer

MODEL, BATCH = "Xenova/all-MiniLM-L6-v2", 128


def embed(texts):
    tokenizer = Tokenizer.from_file(hf_hub_download(MODEL, "tokenizer.json"))
    tokenizer.no_padding()
    session = InferenceSession(hf_hub_download(MODEL, "onnx/model_quantized.onnx"))
    tokens, rows = [encoding.ids for encoding in tokenizer.encode_batch(texts)], []
    for length in sorted(set(map(len, tokens))):  # so that no batch needs padding
        alike = np.array([ids for ids in tokens if len(ids) == length])
        for ids in np.split(alike, range(BATCH, len(alike), BATCH)):
            feed = {"input_ids": ids, "attention_mask": 0 * ids + 1, "token_type_ids": 0 * ids}
            rows.append(session.run(None, feed)[0].mean(axis=1))
    rows = np.concatenate(rows)
    return rows / np.linalg.norm(rows, axis=1, keepdims=True)


if __name__ == "__main__":
    listing = subprocess.check_output(["apt-cache", "dumpavail"], text=True)
    names, lines = (re.findall(f"(?m)^{key}: (.*)", listing) for key in ("Package", "Description"))
    rows = embed([f"{name}: {line}" for name, line in zip(names, lines, strict=True)])
    CACHE.mkdir(parents=True, exist_ok=True)
    np.save(PACKAGES, np.random.default_rng(0).permutation(rows))
