"""Child processes that run one at a time, under a time cap, with their memory watched."""

import os
import signal
import subprocess
import sys
from contextlib import contextmanager, suppress
from multiprocessing import Pipe
from pathlib import Path

import psutil

from . import ROOT

# Holds each library to 256-bit vectors. NumPy renamed its features in version 2.4.
_NARROW = {
    "NUMBA_CPU_NAME": "haswell",
    "NUMBA_CPU_FEATURES": "+avx2,+fma,+bmi,+bmi2,+popcnt,+lzcnt",
    "OPENBLAS_CORETYPE": "Haswell",
    "FAISS_OPT_LEVEL": "avx2",
    "FAISS_SIMD_LEVEL": "AVX2",
    "MKL_ENABLE_INSTRUCTIONS": "AVX2",
    "NPY_DISABLE_CPU_FEATURES": "X86_V4 AVX512F AVX512CD AVX512_SKX AVX512_CLX AVX512_CNL "
    "AVX512_ICL AVX512_SPR",
}


class Failure(Exception):
    """A contender refused its input, or crashed."""


class Child:
    """Is stopped between requests, so that its idle threads cannot spin in another's turn."""

    def __init__(self, name, peer_python, folder, is_narrow=False):
        python = peer_python if name == "lmnn" else sys.executable
        if not Path(python).exists():
            raise Failure(f"not installed: `make peers` builds {python}")
        self.connection, theirs = Pipe()
        with theirs, (folder.parent / "children.log").open("a") as log:
            self.process = subprocess.Popen(
                [python, "-c", f"from {__package__}.child import serve; serve({theirs.fileno()})"],
                cwd=ROOT,
                env=os.environ | {"TMPDIR": str(folder)} | _environment(name, is_narrow),
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=log,
                pass_fds=[theirs.fileno()],
                process_group=0,
            )
        self.warmed = set()

    @property
    def is_alive(self):
        return self.process.poll() is None

    def ask(self, function, *arguments, cap=600):
        """Return `function(*arguments)` as run there. Past the cap, end it and raise."""
        if not self.is_alive:
            raise Failure("its process was ended")
        self._signal(signal.SIGCONT)
        try:
            self.connection.send((function, arguments))
            if not self.connection.poll(cap):
                self.close()
                raise TimeoutError
            result, failure = self.connection.recv()
        except (EOFError, ConnectionError):
            self.close()
            raise Failure(f"crashed with code {self.process.returncode}") from None
        self._signal(signal.SIGSTOP)
        if failure:
            raise Failure(failure)
        return result

    @contextmanager
    def watching_memory(self, facts):
        """Record how far the kernel's high-water marks rise, summed over it and its workers."""
        before = {}
        for pid in self._family():
            with suppress(OSError):
                Path(f"/proc/{pid}/clear_refs").write_text("5")
            before[pid] = _peak_megabytes(pid)
        yield
        rises = (_peak_megabytes(pid) - before.get(pid, 0) for pid in self._family())
        facts["megabytes"] = sum(max(0, rise) for rise in rises)

    def close(self):
        # Not SIGKILL: a pool's resource tracker outlives SIGTERM, and tidies up after the rest.
        self._signal(signal.SIGTERM)
        self._signal(signal.SIGCONT)
        self.connection.close()
        self.process.wait()

    def _family(self):
        process = psutil.Process(self.process.pid)
        return [member.pid for member in (process, *process.children(recursive=True))]

    def _signal(self, number):
        with suppress(ProcessLookupError):
            os.killpg(self.process.pid, number)


def _peak_megabytes(pid):
    with suppress(OSError, IndexError):  # it may have ended
        return int(Path(f"/proc/{pid}/status").read_text().split("VmHWM:")[1].split()[0]) / 1024
    return 0


def _environment(name, is_narrow):
    """The OpenBLAS inside faiss takes recent CPUs for very old ones."""
    flags = Path("/proc/cpuinfo").read_text()
    if is_narrow:
        return _NARROW
    if name != "faiss" or "avx2" not in flags:
        return {}
    return {"OPENBLAS_CORETYPE": "SkylakeX" if "avx512f" in flags else "Haswell"}
