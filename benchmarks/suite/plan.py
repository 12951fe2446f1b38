"""Which races there are. The estimators come from the catalog, so a new one needs no line here."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

from distml.catalog import ESTIMATORS, resolve

from . import interfaces, jobs, peers
from .inputs import MANY_QUERIES, REAL, UNTUNED


class Form(NamedTuple):
    """How thorough a run is. Times are in seconds."""

    name: str
    row_divisor: int
    runs: int
    repeat_seconds: float  # a step is run again until it has had this long
    cap: float
    least_peer_cap: float


FULL = Form("full", 1, 5, 0.6, 30, 1.5)
QUICK = Form("quick", 4, 3, 0.15, 10, 0.75)

SEARCH_QUERIES = 2000
_QUADRATIC = "the time is quadratic in the rows"
# What does not get the million rows, and why.
NO_MILLION = {
    "AutoClassifier": "it fits several of the others",
    "KernelLMNN": "the mapped rows would fill 4 GB",
    **dict.fromkeys(["LMNN, PyLMNN's loss", "OneVsAllSVC"], _QUADRATIC),
    **dict.fromkeys(["target_neighbors", "find_impostors"], _QUADRATIC),
    "GASVM": "it is timed there by benchmarks/svm_frames.py",
}
# These take so long on a million rows that five more ways of doing it would not fit in a run.
_SLOW_ON_MILLION = {
    *NO_MILLION,
    *("LMNN", "LMNNClassifier", "MultiMetricLMNN", "MEGM", "NCA", "OASIS"),
    *("LargeMarginGMM", "LargeMarginHMM"),
}


class Contender(NamedTuple):
    label: str
    job: Callable
    process: str = "distml"
    steps: tuple[str, ...] | None = None  # by default, all of the race's


@dataclass
class Race:
    """With peers, ours is the first contender. Without, the first is the job on arrays."""

    table: str
    subject: str
    input: str
    read: Callable
    steps: tuple[str, ...]
    contenders: list[Contender]
    has_peers: bool = True

    @property
    def caps_peers_early(self):
        """The searches of real data are the headline, so their ratios are not left as bounds."""
        return self.has_peers and self.table != "search"

    @property
    def key(self):
        return f"{self.table}.{self.subject}.{self.input}"


def inputs_of(form):
    named = UNTUNED | {"many-queries": MANY_QUERIES}
    return {name: table.shrunk(form.row_divisor) for name, table in named.items()}


def races(form):
    inputs = inputs_of(form)
    yield from _real_searches()
    for name in UNTUNED:
        for race in (*_estimators(name, inputs[name]), *_margins(name, inputs[name])):
            if name != "million" or race.subject not in NO_MILLION:
                yield race
    for tables in (_model_files, _interfaces, _commands, _imports, _start_ups):
        yield from tables(inputs)


def method_of(name):
    return next(m for m in ("predict", "transform", "kneighbors") if hasattr(resolve(name), m))


def _max_queries(name, table):
    """A search through a million rows gets fewer queries."""
    return SEARCH_QUERIES if hasattr(resolve(name), "kneighbors") and table.rows > 10**5 else None


def _able(candidates, table):
    return [p for p in candidates if table.rows <= p.max_rows and table.columns <= p.max_columns]


def _real_searches():
    brute = [peer for peer in peers.SEARCHES if peer.label.startswith(("faiss", "oneDAL brute"))]
    contenders = [
        Contender("distml", partial(jobs.search, partial(jobs.ours, "NearestNeighbors"))),
        *(Contender(peer.label, partial(jobs.search, peer.build), peer.process) for peer in brute),
    ]
    for name, (read, variable) in REAL.items():
        if variable in os.environ:
            yield Race("search", "NearestNeighbors", name, read, ("search",), contenders)


def _estimators(input_name, table):
    for subject in dict.fromkeys([*ESTIMATORS, *peers.SAME_JOB]):
        name, rivals = subject.split(",")[0], _able(peers.PEERS.get(subject, []), table)
        if subject != name and not rivals:
            continue
        build = partial(jobs.ours, name, **peers.SAME_JOB.get(subject, {}))
        options = method_of(name), _max_queries(name, table)
        contenders = [
            Contender("distml", partial(jobs.estimator, build, *options)),
            *(
                Contender(p.label, partial(jobs.estimator, p.build, *options), p.process, p.steps)
                for p in rivals
            ),
        ]
        yield Race("arrays", subject, input_name, table.read, ("fit", *peers.APPLYING), contenders)


def _margins(input_name, table):
    targets = [
        Contender("distml", partial(jobs.targets, partial(jobs.ours, "target_neighbors"))),
        *(
            Contender(p.label, partial(jobs.targets, partial(peers.targets_by, p.build)), p.process)
            for p in _able(peers.SEARCHES, table)
        ),
    ]
    impostors = [
        Contender("distml", partial(jobs.impostors, jobs.our_impostors)),
        Contender("NumPy product", partial(jobs.impostors, peers.impostors_by_products), "NumPy"),
    ]
    yield Race("arrays", "target_neighbors", input_name, table.read, ("fit",), targets)
    yield Race("arrays", "find_impostors", input_name, table.read, ("fit",), impostors)


def _model_files(inputs):
    cases = [*((name, "many-queries") for name in ESTIMATORS), ("KNeighborsClassifier", "million")]
    for name, input_name in cases:
        contenders = [
            Contender("distml", partial(jobs.model_file, name)),
            Contender("pickle", partial(jobs.pickle_file, name)),
        ]
        yield Race("files", name, input_name, inputs[input_name].read, ("save", "load"), contenders)


def _interfaces(inputs):
    for name, entry in ESTIMATORS.items():
        input_name = "many-queries" if name in _SLOW_ON_MILLION else "million"
        table, max_queries = inputs[input_name], _max_queries(name, inputs[input_name])
        contenders = [
            Contender(
                way,
                partial(interfaces.train_and_apply, name, way, max_queries),
                "workers" if way == "workers" else "distml",
            )
            for way in ("arrays", "HDF5", "gzip", *["command"] * bool(entry.command), "workers")
        ]
        steps = "train", "apply"
        yield Race("interfaces", name, input_name, table.read, steps, contenders, has_peers=False)


def _command(subject, input_name, inputs, contenders, has_peers=True):
    read = inputs[input_name].read
    return Race("commands", subject, input_name, read, ("run",), contenders, has_peers)


def _commands(inputs):
    for verb in ("predict", "transform", "neighbors", "evaluate", "report"):
        ways = [
            Contender(way, partial(interfaces.with_model, verb, way))
            for way in ("arrays", "command")
        ]
        yield _command(verb, "many-queries", inputs, ways, has_peers=False)
    info = Contender("distml", partial(interfaces.with_model, "info", "command"))
    yield _command("info", "many-queries", inputs, [info])
    for words in (("compare",), ("evaluate", "--retrieval")):
        alone = Contender("distml", partial(interfaces.without_model, words))
        yield _command(" ".join(words), "many-queries", inputs, [alone])


def _imports(inputs):
    cases = [(".csv", "150-rows"), (".csv", "2000-columns"), (".csv", "million")]
    for suffix, input_name in (*cases, (".csv.gz", "million")):
        job = partial(interfaces.import_table, suffix)
        contenders = [
            Contender("distml", partial(job, None)),
            *(Contender(f"pandas, {e}", partial(job, e), "pandas") for e in ("pyarrow", "c")),
        ]
        yield _command(f"import {suffix}", input_name, inputs, contenders)
    if "DISTML_TEST_DATA" in os.environ:
        timit = [Contender("distml", interfaces.import_timit)]
        yield Race("commands", "import", "timit-sample", inputs["150-rows"].read, ("run",), timit)


def _start_ups(inputs):
    help_, train, nca = (partial(interfaces.whole_process, w) for w in ("help", "train", "NCA"))
    yield _command("start-up, --help", "150-rows", inputs, [Contender("distml", help_)])
    contenders = [Contender("distml", train), Contender("an NCA script", nca, "pandas")]
    yield _command("start-up, train lmnn", "150-rows", inputs, contenders)
