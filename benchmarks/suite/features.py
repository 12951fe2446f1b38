"""The races of jobs that need an input, an option or a peer of their own."""

from functools import partial

from . import checks, interfaces, jobs, peers
from .headline import on_real
from .races import Race, lineup


def races(inputs):
    def race(subject, name, job, ours, rivals, **options):
        contenders = lineup(job, ours, rivals)
        return Race("features", subject, name, inputs[name].read, contenders, **options)

    transform, pca = partial(jobs.fit_and, "transform"), jobs.our("PCA", 20)
    yield race("PCA, dense", "60-columns", transform, pca, peers.pcas(20), is_quoted=True)
    sparse = partial(transform, convert=jobs.as_word_counts)
    yield race("PCA, sparse", "100000-rows", sparse, pca, peers.pcas(20)[:1], is_quoted=True)
    messy = partial(transform, convert=jobs.as_messy_table)
    yield race(
        "TableEncoder, messy", "100000-rows", messy, jobs.our("TableEncoder"), peers.ENCODERS
    )
    within, ours = partial(jobs.fit_and, "radius_neighbors"), jobs.our("NearestNeighbors", radius=4)
    yield race("NearestNeighbors, radius", "sorted", within, ours, peers.radius_searches(4))
    predict, ours = partial(jobs.fit_and, "predict"), jobs.our("OneVsAllSVC", n_landmarks=500)
    yield race("OneVsAllSVC, landmarks", "100000-rows", predict, ours, peers.landmark_svms(500))
    h5py = [peers.Peer("h5py", "h5py")]
    yield race("read_hdf5, gzip", "million", interfaces.read_gzip, "distml", h5py)
    nca, ours = "NCA, scikit-learn's loss", partial(jobs.metric, check=checks.wrong_votes)
    contenders = jobs.our("NCA", **peers.SAME_JOB[nca]), peers.PEERS[nca]
    yield race(nca, "4000-rows", ours, *contenders, ratios=(10, 30), is_quoted=True)

    graphs = lineup(partial(jobs.whole, checks.recall), jobs.our_graph, peers.APPROXIMATE_GRAPHS)
    subject = "NearestNeighbors, graph"
    yield from on_real("features", subject, ["mnist-pixels"], graphs, ratios=(1 / 1.3, 1))
    loops = lineup(partial(jobs.whole, checks.nothing), jobs.our_oasis, peers.OASIS_LOOPS)
    yield from on_real("features", "OASIS, a million triplets", ["mnist"], loops)
