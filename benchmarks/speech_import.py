"""Time the speech import and its peak memory, and compare it with Kaldi's own programs.

    python benchmarks/speech_import.py FOLDER --hop-ms 5 [--window 11] [--kaldi KALDI_BIN]

FOLDER is a corpus for `--format speech`. Kaldi reads RIFF audio only; conda-forge has a build.
"""

import argparse
import subprocess
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import soundfile
from timing import peak_megabytes, race, workers

from distml import import_speech, read_hdf5
from distml.app.speech.segments import phones_at, read_segments
from distml.app.speech.splits import speech_splits

KALDI_JOBS = 2


def run_kaldi(programs, utterances, hop_ms, scratch):
    """Run the feature steps of Kaldi's TIMIT recipe, each that it splits as two jobs."""

    def run(program, *arguments):
        subprocess.run(
            [programs / program, *arguments], cwd=scratch, check=True, capture_output=True
        )

    def cepstra(job):
        table = [f"{i} {u.audio}\n" for i, u in enumerate(utterances) if i % KALDI_JOBS == job]
        (scratch / f"wav{job}").write_text("".join(table))
        options = ["--use-energy=false", "--dither=0", f"--frame-shift={hop_ms}"]
        options.append(f"--sample-frequency={soundfile.info(utterances[0].audio).samplerate}")
        run("compute-mfcc-feats", *options, f"scp:wav{job}", f"ark,scp:raw{job},index{job}")
        return (scratch / f"index{job}").read_text()

    def features(job):
        run("apply-cmvn", "--utt2spk=ark:utt2spk", "scp:means", f"ark:raw{job}", f"ark:cmn{job}")
        run("add-deltas", f"ark:cmn{job}", f"ark:features{job}")

    write_speaker_tables(utterances, scratch)
    with ThreadPoolExecutor(KALDI_JOBS) as pool:
        index = "".join(pool.map(cepstra, range(KALDI_JOBS)))
        (scratch / "index").write_text(index)
        run("compute-cmvn-stats", "--spk2utt=ark:spk2utt", "scp:index", "ark,scp:stats,means")
        list(pool.map(features, range(KALDI_JOBS)))


def write_speaker_tables(utterances, scratch):
    speakers = np.unique([u.speaker for u in utterances], return_inverse=True)[1]
    spoken = {s: " ".join(map(str, np.flatnonzero(speakers == s))) for s in set(speakers)}
    (scratch / "utt2spk").write_text("".join(f"{i} {s}\n" for i, s in enumerate(speakers)))
    (scratch / "spk2utt").write_text("".join(f"{s} {keys}\n" for s, keys in spoken.items()))


def read_archive(path):
    """Yield the keys and float32 matrices of a binary Kaldi archive."""
    content, at = path.read_bytes(), 0
    while at < len(content):
        header = content.index(b" \0BFM ", at)
        shape = [int.from_bytes(content[header + i : header + i + 4], "little") for i in (7, 12)]
        matrix = np.frombuffer(content, "<f4", shape[0] * shape[1], header + 16).reshape(shape)
        yield int(content[at:header]), matrix
        at = header + 16 + matrix.nbytes


def compare_features(ours, utterances, hop_ms, scratch):
    archives = (read_archive(scratch / f"features{job}") for job in range(KALDI_JOBS))
    matrices = {key: matrix for archive in archives for key, matrix in archive}
    labelled = []
    for key, utterance in enumerate(utterances):
        rate = soundfile.info(utterance.audio).samplerate
        centres = np.arange(len(matrices[key])) * int(rate * hop_ms / 1000) + rate // 80
        labelled.append(matrices[key][phones_at(read_segments(utterance.labels, rate), centres)[0]])
    theirs = np.concatenate(labelled)
    gap = np.abs(ours - theirs)
    print(f"against Kaldi on {len(gap):,} frames, whose largest value is {abs(theirs).max():.0f}:")
    print(f"  largest difference {gap.max():.1e}, mean {gap.mean():.1e}")


def time_on_workers(run, count, repeats):
    with workers(count) as client:
        seconds = race({"import": run}, repeats)["import"]
        peak = max(client.run(worker_peak_megabytes).values())
    print(f"{count} warm workers: {seconds:.1f} s, peak {peak:.0f} MB a worker")


def worker_peak_megabytes():
    """Read the peak since the process began: `getrusage` starts from the parent's."""
    status = dict(line.split(":", 1) for line in Path("/proc/self/status").read_text().splitlines())
    return int(status["VmHWM"].split()[0]) / 1024


def main(options, scratch):
    def run():
        return import_speech(options.folder, scratch, hop_ms=options.hop_ms, window=options.window)

    splits = speech_splits(options.folder.absolute(), 10, "folder")
    utterances = [utterance for found in splits.values() for utterance in found]
    contenders = {"distml on threads": run}
    if programs := options.kaldi and options.kaldi.absolute():
        contenders["Kaldi"] = lambda: run_kaldi(programs, utterances, options.hop_ms, scratch)
    for name, seconds in race(contenders, options.repeats, warm_up=False).items():
        print(f"{name}: {seconds:.1f} s")
    print(f"peak on threads: {peak_megabytes():.0f} MB")
    for count in options.workers:
        time_on_workers(run, count, options.repeats)
    if programs:
        X = read_hdf5([scratch / f"{name}.h5" for name in splits]).X
        middle = 39 * (options.window // 2)
        compare_features(
            np.asarray(X[:, middle : middle + 39]), utterances, options.hop_ms, scratch
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--hop-ms", type=float, default=10)
    parser.add_argument("--window", type=int, default=1)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--workers", type=int, nargs="*", default=[], help="cluster sizes to time")
    parser.add_argument("--kaldi", type=Path, help="the folder of Kaldi's programs")
    with tempfile.TemporaryDirectory() as folder:
        main(parser.parse_args(), Path(folder))
