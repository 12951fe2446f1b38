"""Time every estimator and command beside its fastest peer.

Each race's result is saved as it ends, so a filtered run refreshes just its own cells. Every run
writes the tables beside the results, in your cache folder unless --results names another.
"""

import argparse
import json
import os
import signal
import sys
import tempfile
import time
from contextlib import closing
from dataclasses import replace
from pathlib import Path

from distml import __version__

from . import ROOT, plan, tables
from .judging import cells_of
from .measuring import Heat, Track
from .races import FULL, QUICK

RESULTS = Path.home() / ".cache" / "distml" / f"bench-{__version__}"

_NARROW, _ONE_CORE = "256-bit", "one core"
_CONDITIONS = (_NARROW,), (_ONE_CORE,), (_NARROW, _ONE_CORE)


def parse(argv):
    parser = argparse.ArgumentParser("python -m benchmarks.suite", description=__doc__)
    add = parser.add_argument
    add("--quick", action="store_true", help="a quarter of the rows, and fewer runs")
    add("--only", nargs="+", metavar="NAME", help="estimators, functions or commands")
    add("--inputs", nargs="+", metavar="NAME", help="such as million, uint8 or mnist")
    add("--tables", nargs="+", metavar="NAME", help=", ".join(tables.SECTIONS))
    add("--narrow", action="store_true", help="the headline races, with 256-bit vectors for all")
    add("--one-core", action="store_true", help="the headline races, with one core for all")
    add("--resume", action="store_true", help="skip the races that have a saved result")
    add("--results", type=Path, default=RESULTS, help="the folder of saved results")
    add("--peer-python", default=ROOT / ".venv-peers/bin/python", help="has the LMNN peers")
    return parser.parse_args(argv)


def chosen(races, options):
    """The races that pass every filter."""
    for wanted, name_of in (
        (options.tables, lambda race: race.table),
        (options.only, lambda race: race.subject.split()[0].rstrip(",")),
        (options.inputs, lambda race: race.input),
    ):
        known = dict.fromkeys(map(name_of, races))
        if unknown := [name for name in wanted or () if name not in known]:
            raise SystemExit(f"no race has {', '.join(unknown)}; choose from {', '.join(known)}")
        races = [race for race in races if not wanted or name_of(race) in wanted]
    return races


def under(conditions, races):
    """The headline races, with results of their own."""
    headlines = (race for race in races if race.table == "headline")
    return [replace(race, conditions=conditions) for race in headlines]


def measure(races, form, options, folder):
    if options.one_core:
        os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
    with (
        tempfile.TemporaryDirectory(dir=folder) as scratch,
        closing(Track(options.peer_python, Path(scratch), options.narrow)) as track,
    ):
        for race in races:
            started = time.perf_counter()
            result = {"table": race.table, "subject": race.subject, "ratios": race.ratios}
            result["input"] = ", ".join([race.input, *race.conditions])
            result |= {"steps": Heat(race, form, track).run(), "kernels": track.kernels}
            result["wall"] = time.perf_counter() - started
            (draft := Path(scratch, "result.json")).write_text(json.dumps(result, indent=1))
            draft.replace(folder / f"{race.key}.json")
            print(*map(tables.line, cells_of(result)), sep="\n", flush=True)


def main(argv=None):
    options = parse(argv)
    form = QUICK if options.quick else FULL
    folder, usual = options.results.resolve() / form.name, list(plan.races(form))
    folder.mkdir(parents=True, exist_ok=True)
    others = [race for conditions in _CONDITIONS for race in under(conditions, usual)]
    files = {race.key: folder / f"{race.key}.json" for race in [*usual, *others]}
    conditions = (_NARROW,) * options.narrow + (_ONE_CORE,) * options.one_core
    races = chosen(under(conditions, usual) if conditions else usual, options)
    due = [race for race in races if not (options.resume and files[race.key].exists())]
    measure(due, form, options, folder)
    results = [json.loads(file.read_text()) for file in files.values() if file.exists()]
    (written := folder / "tables.md").write_text(tables.page(results, form))
    print(f"wrote {written}")


def _stop(number, _):
    """Unwind, so that the children are ended and the inputs deleted."""
    signal.signal(number, signal.SIG_IGN)
    sys.exit(128 + number)


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, _stop)
    main()
