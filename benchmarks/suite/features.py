"""The races of jobs that need an input, an option or a peer of their own."""

from functools import partial

from . import checks, interfaces, jobs, peers
from .headline import on_real
from .jobs import our
from .races import Race, lineup

_TRANSFORM, _PREDICT = partial(jobs.fit_and, "transform"), partial(jobs.fit_and, "predict")
_NCA = "NCA, scikit-learn's loss"

# Each has an input, and a job with our entry and the peers.
_SYNTHETIC = {
    "PCA, dense": ("60-columns", lineup(_TRANSFORM, our("PCA", 20), peers.pcas(20))),
    "PCA, sparse": (
        "100000-rows",
        lineup(
            partial(_TRANSFORM, convert=jobs.as_word_counts), our("PCA", 20), peers.pcas(20)[:1]
        ),
    ),
    "TableEncoder, messy": (
        "100000-rows",
        lineup(
            partial(_TRANSFORM, convert=jobs.as_messy_table), our("TableEncoder"), peers.ENCODERS
        ),
    ),
    "NearestNeighbors, radius": (
        "sorted",
        lineup(
            partial(jobs.fit_and, "radius_neighbors"),
            our("NearestNeighbors", radius=4),
            peers.radius_searches(4),
        ),
    ),
    "OneVsAllSVC, landmarks": (
        "100000-rows",
        lineup(_PREDICT, our("OneVsAllSVC", n_landmarks=500), peers.landmark_svms(500)),
    ),
    "read_hdf5, gzip": (
        "million",
        lineup(interfaces.read_gzip, "distml", [peers.Peer("h5py", "h5py")]),
    ),
    _NCA: (
        "4000-rows",
        lineup(
            partial(jobs.metric, check=checks.wrong_votes),
            our("NCA", **peers.SAME_JOB[_NCA]),
            peers.PEERS[_NCA],
        ),
    ),
}
_QUOTED = {"PCA, dense": None, "PCA, sparse": None, _NCA: (10, 30)}  # with any ratios of their own


def races(inputs):
    for subject, (name, contenders) in _SYNTHETIC.items():
        judging = {"is_quoted": subject in _QUOTED, "ratios": _QUOTED.get(subject)}
        yield Race("features", subject, name, inputs[name].read, contenders, **judging)
    graphs = lineup(partial(jobs.whole, checks.recall), jobs.our_graph, peers.APPROXIMATE_GRAPHS)
    subject = "NearestNeighbors, graph"
    yield from on_real("features", subject, ["mnist-pixels"], graphs, ratios=(1 / 1.3, 1))
    loops = lineup(partial(jobs.whole, checks.nothing), jobs.our_oasis, peers.OASIS_LOOPS)
    yield from on_real("features", "OASIS, a million triplets", ["mnist"], loops)
