"""Saved results as Markdown."""

import math
import platform
import re
from collections import Counter
from functools import partial
from importlib.metadata import distributions
from pathlib import Path

import psutil
from dask.system import CPU_COUNT

from . import plan
from .judging import LEVEL, LOSS, REPORTED, SLIGHT, WIN, cells_of, seconds
from .races import QUICK

_PACKAGES = "numpy scipy numba dask h5py scikit-learn scikit-learn-intelex faiss-cpu pandas"
_STEPS = {
    "fit": "Fit, or the whole call of a function",
    "apply": "Predict, transform or search the test rows",
    "one row": "The same for a single row",
    "probabilities": "The test rows' probabilities",
    "weighted fit": "Fit with a weight for each row",
}


def page(results, form):
    cells = [cell for result in results for cell in cells_of(result)]
    of = {name: [c for c in cells if c.table == name] for name in {cell.table for cell in cells}}
    sections = [_machine(results, form), _score(cells), _losses(cells)]
    for name, write in SECTIONS.items():
        sections += write(of[name]) if name in of else []
    return "\n\n".join(filter(None, [*sections, _inputs(form), _refusals(results)])) + "\n"


def line(cell):
    """One cell, for the terminal."""
    rival = f"; {cell.rival_name} {_time(cell.rival)}, {_ratio(cell)}" if cell.rival else ""
    remarks = filter(None, [_memory(cell.ours), _agreement(cell), cell.ours.get("failure")])
    return (
        f"{cell.verdict:8} {_name(cell)}, {cell.input}: {_time(cell.ours)}{rival} "
        f"({'; '.join(remarks)})"
    )


def _digits(value):
    return f"{value:,.0f}" if value >= 10 else f"{value:.2g}" if value < 1 else f"{value:.1f}"


def _time(record):
    if not record or (value := seconds(record)) == math.inf:
        return "failed" if record and "failure" in record else "-"
    text = f"{_digits(value)} s" if value >= 1 else f"{_digits(1000 * value)} ms"
    return f"> {text}" if "over" in record else text


def _memory(record):
    return f"{record['megabytes']:,.0f} MB" if record and "megabytes" in record else ""


def _ratio(cell):
    """How many times faster than a peer, or how many times as long as on arrays."""
    if not cell.rival or seconds(cell.ours) == math.inf:
        return ""
    if "over" in cell.ours and "over" in cell.rival:
        return "both capped"
    if cell.is_interface:
        return f"{'> ' * ('over' in cell.ours)}{1 / cell.speedup:.2f}x as long"
    bound = "< " if "over" in cell.ours else "> " if "over" in cell.rival else ""
    return f"{bound}{_digits(cell.speedup)}x"


def _judged(cell):
    text = _ratio(cell).removesuffix(" as long")
    return {LOSS: f"**{text or 'loss'}**", SLIGHT: f"*{text}*"}.get(cell.verdict, text)


def _agreement(cell):
    """Our answer beside that of the rival."""
    ours, theirs = cell.ours, cell.answer_to_match
    if "error" in ours:
        errors = (f"{100 * record['error']:.1f}" for record in (ours, theirs) if "error" in record)
        return " / ".join(errors)
    for fact in ours.keys() & theirs.keys() & {"objective", "recall"}:
        return f"{fact} {ours[fact]:,.6g} / {theirs[fact]:,.6g}"
    for fact in ours.keys() & theirs.keys() & {"distance", "count"}:
        is_same = math.isclose(ours[fact], theirs[fact], rel_tol=1e-9)
        return "same" if is_same else f"{fact} {theirs[fact] / ours[fact] - 1:+.0e}"
    return ""


def _name(cell):
    step = "" if cell.step == "run" else f" {cell.step}"
    return f"{cell.subject}{step}{f' ({cell.way})' * cell.is_interface}"


def _table(headings, rows):
    lines = [headings, ["---"] * len(headings), *rows]
    return "\n".join(f"| {' | '.join(map(str, cells))} |" for cells in lines)


def _grid(cells, row_of, column_of, show, corner):
    texts = {(row_of(cell), column_of(cell)): show(cell) for cell in cells}
    rows, columns = (list(dict.fromkeys(keys)) for keys in zip(*texts, strict=True))
    body = [[row, *(texts.get((row, column), "") for column in columns)] for row in rows]
    return _table([corner, *columns], body)


def _stacked(*texts):
    return "<br>".join(filter(None, texts))


def _machine(results, form):
    processor = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    installed = {package.name.lower(): package.version for package in distributions()}
    versions = [f"{name} {installed[name]}" for name in _PACKAGES.split() if name in installed]
    kernels = {name: text for result in results for name, text in result["kernels"].items()}
    blas = sorted({kernel for text in kernels.values() for kernel in text.split(", ") if kernel})
    return (
        f"`make bench{'-quick' * (form is QUICK)}` took "
        f"{sum(result['wall'] for result in results) / 60:.0f} minutes on {CPU_COUNT} cores of "
        f"{processor[1] if processor else platform.machine()} with "
        f"{psutil.virtual_memory().total / 2**30:.0f} GB.\n"
        f"Python {platform.python_version()}, {', '.join(versions)}.\n"
        f"BLAS kernels: {', '.join(blas)}."
    )


def _score(cells):
    def kind(cell):
        if cell.is_interface:
            return "Files, commands and workers, against our plainest way"
        return "Headline races" if cell.table == "headline" else "Against peers"

    counts = Counter((kind(cell), cell.verdict) for cell in cells)
    verdicts = WIN, LEVEL, SLIGHT, LOSS, REPORTED
    rows = [[k, *(counts[k, v] or "" for v in verdicts)] for k in dict.fromkeys(map(kind, cells))]
    headings = ["Cells", "Goal met", "Floor met", "Missed by under 20 ms", "Lost", "Only reported"]
    return _table(headings, rows)


def _losses(cells):
    lost = [cell for cell in cells if cell.verdict == LOSS]
    lost.sort(key=lambda cell: (cell.is_interface, cell.speedup if cell.rival else 0))
    rows = [
        [_name(c), c.input, _time(c.ours), c.rival_name or "", _time(c.rival), _ratio(c)]
        for c in lost
    ]
    table = _table(["Job", "Input", "distml", "Against", "Its time", "Ratio"], rows)
    return f"### Losses\n\n{table if rows else 'None.'}"


def _duels(cells):
    headings = [
        "Job",
        "Input",
        "distml",
        "Peak",
        "Against",
        "Its time",
        "Its peak",
        "Ratio",
        "Answers",
    ]
    rows = []
    for cell in cells:
        rival = cell.rival_name or "no peer", _time(cell.rival), _memory(cell.rival)
        ratio = _judged(cell) + " as long" * cell.is_interface
        ours = _time(cell.ours), _memory(cell.ours)
        rows.append([_name(cell), cell.input, *ours, *rival, ratio, _agreement(cell)])
    return _table(headings, rows)


def _headline(cells):
    jobs = {}
    for cell in sorted((c for c in cells if _ratio(c)), key=lambda cell: cell.speedup):
        jobs.setdefault(cell.subject, []).append(cell)
    rows = [
        [subject, len(own), *(f"{_ratio(cell)} ({cell.input})" for cell in (own[0], own[-1]))]
        for subject, own in sorted(jobs.items())
    ]
    yield "### Headline races on real data: our speed over the fastest peer's"
    yield _table(["Job", "Races", "Least", "Most"], rows)
    yield _duels(sorted(cells, key=lambda cell: cell.subject))


def _listed(title, cells):
    return [f"### {title}", _duels(cells)]


def _arrays(cells):
    rivals = sorted({cell.rival_name for cell in cells if cell.rival}, key=str.lower)

    def show(cell):
        mark = f"<sup>{rivals.index(cell.rival_name) + 1}</sup>" if cell.rival else ""
        return _stacked(_time(cell.ours), _judged(cell) + mark, _memory(cell.ours))

    def grid(some, show):
        return _grid(some, lambda cell: cell.subject, lambda cell: cell.input, show, "Estimator")

    yield "### Estimators on arrays"
    yield (
        "Each cell has our time, how many times faster that is than the fastest peer, and our peak "
        "memory. A cell without a ratio has no peer that finished. The peers: "
        + "; ".join(f"<sup>{number}</sup> {name}" for number, name in enumerate(rivals, 1))
        + "."
    )
    for step, title in _STEPS.items():
        if some := [cell for cell in cells if cell.step == step]:
            yield f"#### {title}\n\n{grid(some, show)}"
    if checked := [cell for cell in cells if _agreement(cell)]:
        yield "#### The answers: test error in percent, ours / the peer's"
        yield grid(checked, _agreement)


def _interfaces(cells):
    def row_of(cell):
        arrays = ", ".join(filter(None, [_time(cell.rival), _memory(cell.rival)]))
        return f"{cell.subject} {cell.step} | {cell.input} | {arrays}"

    def show(cell):
        return ", ".join(filter(None, [_judged(cell), _memory(cell.ours)]))

    ways = sorted(cells, key=lambda cell: ["HDF5", "gzip", "command", "workers"].index(cell.way))
    grid = _grid(ways, row_of, lambda cell: cell.way, show, "Job | Input | Arrays")
    yield "### HDF5, the command line and workers: time over that on arrays"
    yield grid.replace("| ---", "| --- | --- | ---", 1)


def _files(cells):
    def show(cell):
        size = f"a file of {_digits(cell.ours['bytes'] / 1e6)} MB" if "bytes" in cell.ours else ""
        times = f"{_time(cell.ours)} / {_time(cell.rival)}"
        return ", ".join(filter(None, [times, _judged(cell), _memory(cell.ours), size]))

    yield "### Model files: our time / pickle's"
    yield _grid(cells, lambda c: f"{c.subject}, {c.input}", lambda c: c.step, show, "Model")


def _inputs(form):
    rows = [[name, table, f"{table.test_rows:,}"] for name, table in plan.inputs_of(form).items()]
    reasons = dict.fromkeys(plan.NO_MILLION.values())
    left_out = "; ".join(
        f"{', '.join(name for name, why in plan.NO_MILLION.items() if why == reason)}, as {reason}"
        for reason in reasons
    )
    return (
        f"### Inputs\n\n{_table(['Name', 'Training rows', 'Test rows'], rows)}\n\n"
        f"A search through `million` has {plan.SEARCH_QUERIES:,} queries. "
        f"Left out on `million`: {left_out}."
    )


def _refusals(results):
    inputs = {}
    for result in results:
        for records in result["steps"].values():
            for label, record in records.items():
                if "failure" in record:
                    cause = record["failure"].split(":")[0]
                    inputs.setdefault((result["subject"], label, cause), []).append(result["input"])
    rows = [[*key, ", ".join(dict.fromkeys(names))] for key, names in inputs.items()]
    table = _table(["Race", "Contender", "Failure", "Inputs"], rows)
    return rows and f"### Refusals and crashes\n\n{table}"


SECTIONS = {
    "headline": _headline,
    "arrays": _arrays,
    "features": partial(_listed, "Other jobs"),
    "files": _files,
    "interfaces": _interfaces,
    "commands": partial(_listed, "Commands, in a warm process"),
    "processes": partial(_listed, "Commands, as whole processes"),
}
