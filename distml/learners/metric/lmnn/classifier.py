"""An LMNN metric with a rule that classifies."""

from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np

from distml.core.calibration import fit_sharpness
from distml.core.options import check_choice, check_count, check_number
from distml.core.stored import Stored
from distml.data.inputs import deliver, query_rows
from distml.data.owned import owned
from distml.data.rows import Rows
from distml.learners.metric.lmnn.energy import (
    SCORING_ROWS,
    Energy,
    energy_probabilities,
    energy_scores,
    least_energy,
)
from distml.learners.metric.lmnn.estimator import LMNN
from distml.learners.metric.lmnn.targets import Labelled, groups_for_targets
from distml.learners.neighbors.classifier import Voting
from distml.learners.neighbors.margins import HITS_PER_TARGET
from distml.learners.neighbors.probabilities import Calibration, flattered_share
from distml.learners.preprocessing.linear import central_row, project
from distml.search.index import Index
from distml.search.nearest import search_own


@dataclass(eq=False, repr=False)
class LMNNClassifier(Voting, LMNN):
    """Learn an `LMNN` metric, and classify by the training rows that are near under it.

    It has the options, methods and attributes of `LMNN`, `classes_`, and `n_neighbors_`, the size
    of the vote.

    Parameters
    ----------
    n_neighbors : int or "auto"
        Targets for each row, and neighbours that vote. "auto" is 3 targets, and the vote that
        errs least on the training rows.
    rule : {"vote", "energy"}
        A vote of the `n_neighbors` nearest rows, taken again without the farthest while it is
        tied. Or the label that adds least to the LMNN loss.
    energy_margin : float
        The margin of the energy rule. The paper's is 1, but 0 is usually more accurate.
    """

    n_neighbors: int | str = "auto"
    _: KW_ONLY
    rule: str = "vote"
    energy_margin: float = 0.0

    _stored = Stored("origin_", "to_targets_", "sharpness_", earlier={"sharpness_": None})

    def predict(self, X: Any) -> Any:
        """Return each row's label, lazily for a dask array."""
        if self.rule != "energy":
            return super().predict(X)
        codes = least_energy(*self._energy_search(X))
        return deliver(
            codes.map(self.classes_.take, tail=(), dtype=self.classes_.dtype, rowwise=True), X
        )

    def predict_proba(self, X: Any) -> Any:
        """Return each class's probability, from its share of the vote or from its energy."""
        if self.rule != "energy":
            return super().predict_proba(X)
        index, queries, terms = self._energy_search(X)
        sharpness = self.sharpness_ or self._sharpness(self._training_rows(), terms)
        # The sharpness comes from rows that the metric has seen, so the vote's doubt is added.
        spread = Calibration(*self._calibration or ()).spread
        spread *= flattered_share(self._count_parameters(), len(self.codes_))
        return deliver(energy_probabilities(index, queries, terms, sharpness, spread), X)

    def _energy_search(self, X: Any) -> tuple[Index, Rows, Energy]:
        queries, points = self._embed(query_rows(self, X)), self._embed(self._training_rows())
        to_targets = self.to_targets_
        if to_targets is None or to_targets.shape[1] != self._n_targets:  # changed since the fit
            check_count("n_neighbors", self.n_neighbors, also=["auto"])
            to_targets = self._to_targets(points, None, self.set_aside_)
        index = self._index(points, len(queries), HITS_PER_TARGET * self._n_targets, self.codes_)
        return index, queries, self._energy(to_targets)

    def _energy(self, to_targets: np.ndarray) -> Energy:
        loss = (float(self.C), self._hinge, float(self.energy_margin))
        return Energy(self.codes_, to_targets, *loss, len(self.classes_))

    def _sharpness(self, rows: Rows, terms: Energy) -> float:
        """Calibrate on some training rows, each scored without its own group."""
        groups = groups_for_targets(self.codes_, self.groups_, 1)  # or its class could not be found
        probes, found = self._search_probes(rows, groups, SCORING_ROWS)
        return fit_sharpness(energy_scores(found, terms), self.codes_[probes])

    def _check_options(self) -> None:
        check_choice("rule", self.rule, ("vote", "energy"))
        check_number("energy_margin", self.energy_margin, zero_allowed=True)
        super()._check_options()

    def _remember(self, rows: Rows, classes: np.ndarray, data: Labelled, wild: np.ndarray) -> None:
        self.rows_, self.classes_, self.codes_ = owned(rows, data.rows), classes, data.codes
        self.origin_ = central_row(data.rows)
        self._choose_voters(data.rows, data.groups)
        groups = self._recipe(data).groups(data, self._n_targets) if self.rule == "energy" else None
        self._prepare_energy(data.rows, groups, np.union1d(wild, self.set_aside_))

    def _after_adding(self) -> None:
        rows = self._training_rows() if self.rule == "energy" else self.rows_
        self._prepare_energy(rows, None, self.set_aside_)

    def _prepare_energy(self, rows: Rows, groups: np.ndarray | None, wild: Any) -> None:
        self.to_targets_, self.sharpness_ = None, None
        if self.rule == "energy":
            self.to_targets_ = self._to_targets(self._embed(rows), groups, wild)
            self.sharpness_ = self._sharpness(rows, self._energy(self.to_targets_))

    def _embed(self, rows: Rows) -> Rows:
        return project(rows, self.components_, self.origin_, np.float64)

    def _count_parameters(self) -> int:
        return self.components_.size

    def _mapping(self) -> tuple[Any, ...]:
        return (self.components_,)

    def _to_targets(self, points: Rows, groups: np.ndarray | None, wild: Any) -> np.ndarray:
        """Return the squared distances to the training rows' targets, or -inf for none.

        A wild row has none, as every query would invade its margin.
        """
        found = search_own(points.cached(), self._n_targets, self.codes_, groups).to_numpy()
        distances = np.where(found["row"] < 0, -np.inf, found["squared_distance"])
        distances[np.asarray(wild, np.intp)] = -np.inf
        return distances
