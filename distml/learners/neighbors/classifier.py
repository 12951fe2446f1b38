"""Classification by a vote of the nearest rows."""

from dataclasses import KW_ONLY, dataclass
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator

from distml.core.labels import Classifier, encode_groups, encode_labels, merged_classes
from distml.core.options import check_choice, check_count
from distml.core.stored import State, Stored
from distml.data.copies import copy_numbers, groups_or_copies
from distml.data.inputs import deliver, fitting, query_rows
from distml.data.owned import appended, owned
from distml.data.rows import Rows
from distml.learners.neighbors.nearest import Searching
from distml.learners.neighbors.probabilities import (
    Calibration,
    fit_calibration,
    flattered_share,
    vote_probabilities,
)
from distml.learners.neighbors.voters import (
    USUAL_VOTERS,
    VOTE_SIZES,
    best_vote_size,
    elected,
    probe_rows,
    vote,
)
from distml.search.index import METRICS
from distml.search.nearest import search_apart


def _add_vote_size(state: State) -> None:
    """Before there was "auto", the option was the size of the vote."""
    if "codes_" in state:
        state.setdefault("n_neighbors_", state["n_neighbors"])


def _kept_apart(groups: Any, n_rows: int) -> tuple[Any, int]:
    """Return the groups if they leave enough voters, and how many voters every row then has."""
    has_groups = groups is not None and len(groups) == n_rows
    n_others = n_rows - np.bincount(groups).max() if has_groups else 0
    return (groups, n_others) if n_others >= USUAL_VOTERS else (None, n_rows - 1)


class Voting(Searching, Classifier):
    """Predictions by the labels `classes_[codes_]` of the training rows."""

    weights: str = "uniform"
    classes_: np.ndarray
    codes_: np.ndarray
    groups_: np.ndarray | None
    _calibration: Any
    _calibrates_any_size = False

    _stored = Stored(
        "classes_",
        "codes_",
        "n_neighbors_",
        "groups_",
        private={"calibration": "_calibration"},
        earlier={"groups_": None, "calibration": None},
        upgrade=_add_vote_size,
    )

    def predict(self, X: Any) -> Any:
        """Return each row's label, lazily for a dask array."""
        found, classes = self._search(X), self.classes_
        arguments = (self.codes_, classes, self._weighing())
        return deliver(found.map(vote, *arguments, tail=(), dtype=classes.dtype, rowwise=True), X)

    def predict_proba(self, X: Any) -> Any:
        """Return each class's share of the vote, calibrated if its size is "auto"."""
        found, tail = self._search(X), (len(self.classes_),)
        calibration = self._calibration and Calibration(*self._calibration)
        if found.shape[1] != self.n_neighbors_:  # changed since the fit
            calibration = calibration and Calibration()
        arguments = (self.codes_, *tail, self._weighing(), calibration)
        shares = found.map(vote_probabilities, *arguments, tail=tail, dtype=float, rowwise=True)
        return deliver(shares, X)

    def partial_fit(self, X: Any, y: Any, classes: Any = None) -> Self:
        """Add rows that vote, after the earlier ones. A fitted metric stays as it is.

        Labels may be new. `classes` names any that have no rows yet. The first call is a `fit`.
        """
        if not hasattr(self, "rows_"):
            return self.fit(X, y)._expect(classes)
        rows = query_rows(self, X)
        named, codes = encode_labels(y, len(rows), min_classes=1, any_number=True)
        rows, codes = appended(self.rows_, rows), self._expect(classes)._add_classes(named)[codes]
        self.rows_, self.codes_ = rows, np.concatenate([self.codes_, codes])
        if self.groups_ is not None:  # each new row is a group of its own
            added = self.groups_.max() + 1 + np.arange(len(codes), dtype=np.int32)
            self.groups_ = np.concatenate([self.groups_, added])
        self._after_adding()
        # The best size changes slowly with the rows, so it is chosen again only as they double.
        has_doubled = len(rows).bit_length() > (len(rows) - len(codes)).bit_length()
        if self.n_neighbors == "auto" and has_doubled:
            self._choose_voters(self._training_rows(), self.groups_)
        return self

    def _usual_count(self) -> int:
        return self.n_neighbors_ if self.n_neighbors == "auto" else super()._usual_count()

    def _choose_voters(self, rows: Rows, groups: np.ndarray | None) -> None:
        """Set `n_neighbors_`: for "auto", by how the other groups vote on some training rows."""
        self.groups_ = groups  # by which the report's plain vote is chosen too
        self._calibration = tuple(Calibration())
        if not isinstance(size := self.n_neighbors, str):
            self.n_neighbors_ = size
            if not self._calibrates_any_size:
                return
        rows = self.rows_ if self.rows_.is_in_memory else rows  # where later queries will search
        most = VOTE_SIZES[-1] if size == "auto" else size
        self.groups_ = groups_or_copies(groups, rows, self.codes_)
        probes, found = self._search_probes(rows, self.groups_, most)
        if size == "auto":
            truth = self.codes_[probes]
            self.n_neighbors_ = best_vote_size(found, self.codes_, truth, self._weighing())
        self._calibrate(probes, found[:, : self.n_neighbors_], rows, self._count_parameters())

    def _calibrate_after_map(self, plain: Rows, n_parameters: int) -> None:
        """Calibrate again, knowing that a map which was learned from `plain` made the rows."""
        if self.n_neighbors == "auto" and self._flattered_share(plain, n_parameters):
            probes, found = self._search_probes(self.rows_, self.groups_, self.n_neighbors_)
            self._calibrate(probes, found, plain, n_parameters)

    def _calibrate(
        self, probes: np.ndarray, found: np.ndarray, plain: Rows, n_parameters: int
    ) -> None:
        """Probes that a learned metric may flatter take their neighbours among the plain rows."""
        if len(plain) <= USUAL_VOTERS:
            return
        if count := int(len(probes) * self._flattered_share(plain, n_parameters)):
            picked, k = np.arange(count) * len(probes) // count, found.shape[1]
            own, groups = probes[picked], _kept_apart(self.groups_, len(plain))[0]
            near = search_apart(
                plain, plain.select(own).cached(), own, groups, k, metric="euclidean"
            )
            found[picked] = near.to_numpy()
        labels = self.codes_, self.codes_[probes], len(self.classes_)
        self._calibration = tuple(fit_calibration(found, *labels, self._weighing()))

    def _flattered_share(self, plain: Rows, n_parameters: int) -> float:
        """A metric overfits a row and its copies as it would the row alone."""
        may_have_copies = n_parameters and self.groups_ is not None
        copies = copy_numbers(plain, self.codes_) if may_have_copies else None
        return flattered_share(n_parameters, len(plain) if copies is None else copies.max() + 1)

    def _count_parameters(self) -> int:
        """Count those that were learned from the labels of the rows that vote."""
        return 0

    def _training_mistakes(self) -> np.ndarray:
        """Tell which of some training rows the other groups' vote gets wrong."""
        probes, found = self._search_probes(self.rows_, self.groups_, self.n_neighbors_)
        return elected(found, self.codes_, self._weighing()) != self.codes_[probes]

    def _search_probes(self, rows: Rows, groups: Any, k: int) -> tuple[np.ndarray, np.ndarray]:
        """Return some training rows, and up to k neighbours of each from other groups."""
        (groups, n_others), probes = _kept_apart(groups, len(rows)), probe_rows(len(rows))
        found = self._find_apart(rows, probes, groups, int(np.clip(n_others, 1, k)))
        return probes, found.to_numpy()

    def _find_apart(self, rows: Rows, probes: np.ndarray, groups: Any, k: int) -> Rows:
        """Search for some of the training rows, among those of other groups."""
        queries = self._embed_queries(rows.select(probes)).cached()
        return search_apart(self._embed(rows), queries, probes, groups, k, metric=self.metric)

    def _expect(self, classes: Any) -> Self:
        if classes is not None:
            self._add_classes(
                encode_labels(classes, len(classes), min_classes=1, any_number=True)[0]
            )
        return self

    def _add_classes(self, classes: np.ndarray) -> np.ndarray:
        """Make room for some classes, and return their codes."""
        merged, earlier, added = merged_classes(self.classes_, classes)
        if len(merged) > len(self.classes_):
            self._check_new_class(classes[~np.isin(added, earlier)].tolist()[0])
            self.classes_, self.codes_ = merged, earlier[self.codes_]
        return added

    def _check_new_class(self, name: Any) -> None:
        """Raise if the model cannot take a class that it was not fitted on."""

    def _after_adding(self) -> None:
        """Bring up to date whatever else the model holds for each row."""

    def _weighing(self) -> str | None:
        """Return the metric whose distances weigh the votes, if any does."""
        check_choice("weights", self.weights, ("uniform", "distance"))
        if self.weights == "distance" and self.metric == "inner_product":
            raise ValueError(
                "weights='distance' needs distances of 0 or more, and metric='inner_product' "
                "gives negative ones; use metric='cosine' or weights='uniform'"
            )
        return self.metric if self.weights == "distance" else None


@dataclass(eq=False, repr=False)
class KNeighborsClassifier(Voting, BaseEstimator):
    """Give each query the commonest label among its exact neighbours.

    A tied vote is taken again without the farthest neighbour, until one label wins.

    Parameters
    ----------
    n_neighbors : int or "auto"
        How many neighbours vote. "auto" is the count, up to 63, that errs least on training rows.
    weights : {"uniform", "distance"}
        Whether votes are equal, or weigh 1 / distance. Then neighbours at distance 0 vote alone.
    metric : {"euclidean", "cosine", "inner_product"}
        As for `NearestNeighbors`.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
    n_neighbors_ : int
        The size of the vote.
    """

    __metadata_request__fit = {"groups": True}  # noqa: RUF012

    n_neighbors: int | str = 3
    _: KW_ONLY
    weights: str = "uniform"
    metric: str = "euclidean"

    _stored = Stored(earlier={"weights": "uniform", "metric": "euclidean"})

    def fit(self, X: Any, y: Any = None, *, groups: Any = None) -> Self:
        """Take the rows and their labels.

        `groups` names the rows that are near copies, such as those of one recording. They do not
        vote on each other while "auto" is chosen.
        """
        return self._start(X, y, min_classes=2, groups=groups)

    def partial_fit(self, X: Any, y: Any, classes: Any = None) -> Self:
        """Add rows that vote, after the earlier ones.

        Labels may be new, and all alike. `classes` names any that have no rows yet.
        """
        if hasattr(self, "rows_"):
            return super().partial_fit(X, y, classes)
        return self._start(X, y, min_classes=1)._expect(classes)

    def _check_options(self) -> None:
        check_count("n_neighbors", self.n_neighbors, also=["auto"])
        check_choice("metric", self.metric, METRICS)
        self._weighing()

    def _start(self, X: Any, y: Any, min_classes: int, groups: Any = None) -> Self:
        self._check_options()
        with fitting(self, X) as rows:
            labels = encode_labels(y, len(rows), min_classes=min_classes, any_number=True)
            cached = rows.cached() if self.n_neighbors == "auto" else None  # which searches them
            self.rows_, (self.classes_, self.codes_) = owned(rows, cached), labels
            self._choose_voters(cached or self.rows_, encode_groups(groups, len(rows)))
        return self
