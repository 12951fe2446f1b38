"""Which races there are. The estimators come from the catalog, so a new one needs no line here."""

import os
from functools import partial

from sklearn.utils.validation import has_fit_parameter

from distml.catalog import ESTIMATORS, resolve

from . import features, headline, interfaces, jobs, peers, programs
from .baselines import targets_by
from .inputs import CONTENTS, OTHERS, SHAPES
from .races import OURS, Contender, Race, lineup

SEARCH_QUERIES = 2000

# These read and sort the rows for the others, so only they also meet every kind of content.
_FOUNDATIONS = {
    *("StandardScaler", "PCA", "NearestNeighbors", "target_neighbors", "find_impostors"),
    *("LMNN, PyLMNN's loss", "LMNNClassifier", "LargeMarginGMM", "NCA", "OneVsAllSVC"),
}
# What does not get the million rows, and why.
NO_MILLION = {
    "KernelLMNN": "the mapped rows would fill 4 GB",
    "LMNN": "its fit is that of LMNNClassifier",
    **dict.fromkeys(
        ["LMNN, PyLMNN's loss", "OneVsAllSVC", "target_neighbors", "find_impostors"],
        "the time is quadratic in the rows",
    ),
}
# These are so quick that reading a file is much of their time.
_QUICK_ON_MILLION = {"StandardScaler", "PCA", "KNeighborsClassifier", "GMMClassifier"}
_FOR_AUTO = ("150-rows", "sorted")  # as it only fits several of the others
_WITH_OPTIONS = "sorted"  # the input that weights and probabilities are timed on


def inputs_of(form):
    named = SHAPES | CONTENTS | OTHERS
    return {name: table.shrunk(form.row_divisor) for name, table in named.items()}


def races(form):
    inputs = inputs_of(form)
    yield from headline.races()
    for name in SHAPES | CONTENTS:
        for race in (*_estimators(name, inputs[name]), *_margins(name, inputs[name])):
            if _is_wanted(race.subject, name):
                yield race
    for tables in (features.races, _model_files, _interfaces, _commands, _processes):
        yield from tables(inputs)


def _is_wanted(subject, input_name):
    if subject == "AutoClassifier":
        return input_name in _FOR_AUTO
    if input_name in CONTENTS:
        return subject in _FOUNDATIONS
    return input_name != "million" or subject not in NO_MILLION


def _max_queries(name, table):
    """A search through a million rows gets fewer queries."""
    return SEARCH_QUERIES if hasattr(resolve(name), "kneighbors") and table.rows > 10**5 else None


def _able(candidates, table):
    return [p for p in candidates if table.rows <= p.max_rows and table.columns <= p.max_columns]


def _estimators(input_name, table):
    for subject in dict.fromkeys([*ESTIMATORS, *peers.SAME_JOB]):
        name, rivals = subject.split(",")[0], _able(peers.PEERS.get(subject, []), table)
        if subject != name and not rivals:
            continue
        kind, steps = resolve(name), ["fit", *peers.APPLYING]
        if input_name == _WITH_OPTIONS:
            steps += ["probabilities"] * hasattr(kind, "predict_proba")
            steps += ["weighted fit"] * has_fit_parameter(kind, "sample_weight")
        method = next(m for m in ("predict", "transform", "kneighbors") if hasattr(kind, m))
        job = partial(jobs.estimator, method, _max_queries(name, table))
        contenders = lineup(job, jobs.our(name, **peers.SAME_JOB.get(subject, {})), rivals)
        yield Race("arrays", subject, input_name, table.read, contenders, tuple(steps))


def _margins(input_name, table):
    searches = [p.wrapped(targets_by) for p in _able(peers.SEARCHES, table)]
    targets = lineup(jobs.targets, jobs.our("target_neighbors"), searches)
    impostors = lineup(jobs.impostors, jobs.our_impostors, peers.IMPOSTOR_SEARCHES)
    for name, contenders in (("target_neighbors", targets), ("find_impostors", impostors)):
        yield Race("arrays", name, input_name, table.read, contenders, ("fit",))


def _model_files(inputs):
    cases = [*((name, "many-queries") for name in ESTIMATORS), ("KNeighborsClassifier", "million")]
    for name, input_name in cases:
        contenders = [
            Contender(OURS, partial(jobs.model_file, name)),
            Contender("pickle", partial(jobs.pickle_file, name)),
        ]
        yield Race("files", name, input_name, inputs[input_name].read, contenders, ("save", "load"))


def _interfaces(inputs):
    for name, entry in ESTIMATORS.items():
        if not entry.command and name not in _QUICK_ON_MILLION:
            continue
        input_name = "million" if name in _QUICK_ON_MILLION else "many-queries"
        input_name = _FOR_AUTO[0] if name == "AutoClassifier" else input_name
        ways = ["arrays", "HDF5", *["gzip"] * (input_name == "million")]
        ways += [*["command"] * bool(entry.command), "workers"]
        table = inputs[input_name]
        job = partial(interfaces.train_and_apply, name, _max_queries(name, table))
        contenders = [
            Contender(way, partial(job, way), way if way == "workers" else OURS) for way in ways
        ]
        yield Race("interfaces", name, input_name, table.read, contenders, ("train", "apply"))


def _commands(inputs):
    """In a warm process."""

    def race(subject, contenders, name="many-queries"):
        return Race("commands", subject, name, inputs[name].read, contenders)

    for verb in ("predict", "transform", "neighbors", "evaluate", "report"):
        job = partial(interfaces.with_model, verb)
        yield race(verb, [Contender(way, partial(job, way)) for way in ("arrays", "command")])
    yield race("info", lineup(partial(interfaces.with_model, "info"), "command"))
    yield race("compare", lineup(interfaces.without_model, "compare"))
    for suffix, name in ((".csv", "150-rows"), (".csv", "2000-columns"), (".csv.gz", "million")):
        contenders = lineup(partial(interfaces.import_table, suffix), None, peers.PANDAS)
        yield race(f"import {suffix}", contenders, name)
    if "DISTML_TEST_DATA" in os.environ:
        yield race("import --format timit", [Contender(OURS, interfaces.import_timit)], "150-rows")


def _processes(inputs):
    """Each run is a new process, from start to end."""

    def race(subject, name, contenders, **options):
        read = inputs[name].read
        return Race("processes", subject, name, read, contenders, is_quoted=True, **options)

    scripts = [peers.Peer("an NCA script", "NCA", "pandas")]
    yield race("--help", "150-rows", lineup(programs.start_up, "help"))
    yield race("train lmnn", "150-rows", lineup(programs.start_up, "train", scripts))
    yield race("train lmnn, the first time", "150-rows", lineup(programs.start_up, "first"))
    imports = lineup(programs.import_copies, None, peers.PANDAS)
    yield race("import .csv, 250 copies", "39-columns", imports, ratios=(1.3, 2))
    formats = [Contender(f, partial(programs.train_from, f)) for f in programs.FORMATS]
    yield race("train gmm", "million-by-39", formats, ratios=(1 / 1.25, 1 / 1.1))
    yield race("evaluate --retrieval", "retrieval", [Contender(OURS, programs.retrieval)])
