"""Kernels on disk always match their source, and are compiled once."""

import errno
import fcntl
import importlib
import logging
import os
import subprocess
import sys
import time
from unittest.mock import patch

import pytest

import distml
from distml.kernels import cache

CALLER = """
from distml.callee import OFFSET, inner, outer
from distml.kernels.jit import kernel

@kernel
def answer(x):
    return inner(x) + outer(x) + OFFSET
"""

CALLEE = """
from distml.kernels.jit import inner_kernel, kernel
from distml.numbers import OFFSET

@inner_kernel
def inner(x):
    return {inner} * x

@kernel
def outer(x):
    return {outer} * x
"""

WORKER = """
import sys, distml
distml.__path__.append(sys.argv[1])
from distml.caller import answer
print("ready", flush=True)
input()
print(answer(1), len(answer.stats.cache_misses))
"""


@pytest.fixture
def install(tmp_path, monkeypatch):
    """Write some modules into the package, and load their kernel as a new process would."""
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setattr(distml, "__path__", [*distml.__path__, str(tmp_path)])
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    monkeypatch.setattr(
        importlib.import_module("numba").config, "CACHE_DIR", str(tmp_path / "cache")
    )

    def load(inner=1, outer=10, offset=100):
        callee = CALLEE.format(inner=inner, outer=outer)
        for name, text in {
            "caller": CALLER,
            "callee": callee,
            "numbers": f"OFFSET = {offset}",
        }.items():
            (tmp_path / f"{name}.py").write_text(text)
            monkeypatch.delitem(sys.modules, f"distml.{name}", raising=False)
        for memory in (cache._source_hash, cache._announce, cache._remove_unused):
            memory.cache_clear()
        importlib.invalidate_caches()
        return importlib.import_module("distml.caller").answer

    return load


def run(kernel):
    """Return a kernel's answer, and whether it had to be compiled."""
    return kernel(1), bool(kernel.stats.cache_misses)


def entry(folder):
    (path,) = folder.glob("cache/distml.caller.answer-*.nbc")
    return path


def test_an_upgrade_of_a_callee_or_a_constant_elsewhere_compiles_the_caller_again(install):
    assert run(install()) == (111, True)
    assert run(install()) == (111, False)
    assert run(install(inner=2)) == (112, True)
    assert run(install(outer=20)) == (121, True)
    assert run(install(offset=200)) == (211, True)
    assert run(install()) == (111, False)


def test_compiling_is_announced_once_and_loading_never(install, caplog):
    with caplog.at_level(logging.INFO, "distml"):
        run(install()), run(install())
    assert len(caplog.messages) == 1
    assert "compiling" in caplog.messages[0]


@pytest.mark.parametrize("damage", [lambda b: b"", lambda b: b[:-9], lambda b: b[:99] + b[:98:-1]])
def test_a_damaged_entry_is_replaced(install, tmp_path, damage):
    run(install())
    entry(tmp_path).write_bytes(damage(entry(tmp_path).read_bytes()))
    assert run(install()) == (111, True)
    assert run(install()) == (111, False)


def test_a_cache_that_cannot_be_written_costs_only_time(install, tmp_path):
    (tmp_path / "cache").write_text("a file is in the way")
    assert run(install()) == run(install()) == (111, True)


def test_a_file_system_without_locks_still_caches(install):
    with patch.object(fcntl, "flock", side_effect=OSError(errno.ENOLCK, "No locks available")):
        assert run(install()) == (111, True)
    assert run(install()) == (111, False)


@pytest.mark.parametrize("is_held", [False, True])
def test_the_lock_of_a_dead_or_stopped_process_wedges_nothing(install, tmp_path, is_held):
    run(install())
    lock = entry(tmp_path).rename(entry(tmp_path).with_suffix(".lock"))
    with lock.open() as file, patch.object(cache, "_WAIT_SECONDS", 0.1 if is_held else None):
        if is_held:
            fcntl.flock(file, fcntl.LOCK_EX)
        assert run(install()) == (111, True)
    assert not lock.exists()


def test_of_workers_that_start_together_one_compiles(install, tmp_path):
    install()
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    workers = [
        subprocess.Popen([sys.executable, "-c", WORKER, tmp_path], **pipes) for _ in range(2)
    ]
    assert [worker.stdout.readline() for worker in workers] == ["ready\n"] * 2
    for worker in workers:
        print(file=worker.stdin, flush=True)
    assert sorted(worker.communicate()[0] for worker in workers) == ["111 0\n", "111 1\n"]


def test_entries_that_go_unused_are_removed_and_nothing_else(install, tmp_path):
    run(install())
    used, foreign = entry(tmp_path), tmp_path / "cache" / "other.kernel-1.nbc"
    run(install(offset=200))
    foreign.touch()
    (unused,) = set(tmp_path.glob("cache/distml.caller.*")) - {used}
    for path in (used, unused, foreign):
        os.utime(path, (time.time() - 40 * 24 * 3600,) * 2)
    run(install()), run(install(offset=300))
    assert [path.exists() for path in (used, unused, foreign)] == [True, False, True]
