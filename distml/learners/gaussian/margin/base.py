"""What the large-margin estimators share: their options, their fit, and what it leaves."""

import logging
from typing import Any

import numpy as np
from sklearn.utils import check_random_state

from distml.core.options import check_choice, check_count, check_flag, check_number
from distml.core.stored import Stored
from distml.learners.gaussian.likelihood.em import Likelihood
from distml.learners.gaussian.likelihood.gaussians import FEWER_COLUMNS
from distml.learners.gaussian.margin.objective import semidefinite, trace_weights
from distml.learners.gaussian.margin.solvers import STEPS_ON_PATH, Solver
from distml.learners.gaussian.margin.training import Trained, Trainer
from distml.learners.gaussian.margin.training_set import TrainingSet
from distml.learners.gaussian.scores.classifier import QuadraticModel
from distml.runtime.capacity import require_memory

logger = logging.getLogger("distml.progress")

# The share of the objective that may be spent on giving every metric a centroid.
_RIDGE_SHARE = 1e-4

_COPIES_IN_SOLVER = 24

# With more entries of the matrices than this for each row, a margin is met whatever the labels.
_MOST_ENTRIES_PER_ROW = 200


class MarginModel(QuadraticModel):
    """Fits `matrices_` to a `TrainingSet`."""

    C: Any
    n_components: int
    prior_rows: Any
    solver: str
    whiten: bool
    max_iter: int
    tol: Any
    random_state: Any

    _stored = Stored(
        "matrices_",
        "objective_",
        "C_",
        "blend_",
        "history_",
        "n_iter_",
        private={"sharpness": "_sharpness"},
        earlier={"prior_rows": "auto", "sharpness": 1.0},
    )

    def _check_options(self) -> None:
        check_number("C", self.C, also=["auto"])
        check_number("tol", self.tol, zero_allowed=True, also=["auto"])
        check_number("prior_rows", self.prior_rows, zero_allowed=True, also=["auto"])
        check_count("n_components", self.n_components)
        check_count("max_iter", self.max_iter, minimum=0)
        check_choice("solver", self.solver, STEPS_ON_PATH)
        for name in ("whiten", "outlier_weights"):
            check_flag(name, getattr(self, name, False))

    def _checked_likelihood(self) -> Likelihood:
        """Check the options, and return those of the maximum-likelihood start."""
        self._check_options()
        # Damped coordinates can leave out the directions of least literal trace.
        may_damp = bool(self.whiten) or self.C == "auto" or self.max_iter == 0
        return Likelihood(self.n_components, self.random_state, self.prior_rows, may_damp=may_damp)

    def _fit_matrices(self, data: TrainingSet, groups: np.ndarray | None) -> None:
        weights = trace_weights(data.coordinates, self.whiten)
        trained = self._train(data, groups, weights)
        loss = trained.C * data.exact_loss(trained.matrices)
        matrices = trained.matrices
        allowance = _RIDGE_SHARE * ((matrices * weights).sum() + loss) if trained.n_steps else 0.0
        matrices = semidefinite(matrices, weights, allowance)
        self._keep(data.coordinates, matrices)
        self.matrices_ = data.coordinates.on_rows(matrices)
        self.objective_ = float((matrices * weights).sum() + loss)
        self.C_, self.blend_, self._sharpness = trained.C, trained.blend, trained.sharpness
        self.history_, self.n_iter_ = list(trained.history), max(trained.n_steps, 1)

    def _train(self, data: TrainingSet, groups: np.ndarray | None, weights: np.ndarray) -> Trained:
        tol = np.clip(1e-8 * len(data.rows), 1e-4, 1e-2) if self.tol == "auto" else self.tol
        solver = Solver(self.solver, self.max_iter, float(tol))
        random, mean_weight = (
            check_random_state(self.random_state),
            min(data.loss_weights.mean(), 1),
        )
        trainer = Trainer(type(self).__name__, weights, solver, random, groups, float(mean_weight))
        if self.max_iter == 0 or (self.C == "auto" and _has_too_few_rows(data)):
            return trainer.baseline(data, trainer.path[0] if self.C == "auto" else float(self.C))
        size = data.baseline.nbytes
        what = f"a large-margin fit of {data.baseline.size:,} parameters"
        require_memory(what, FEWER_COLUMNS, driver=_COPIES_IN_SOLVER * size, task=2 * size)
        if self.C == "auto":
            return trainer.automatic(data)
        return trainer.at(data, float(self.C))


def _has_too_few_rows(data: TrainingSet) -> bool:
    n_rows, size = len(data.rows), data.baseline.shape[-1]
    if too_few := n_rows <= size or data.baseline.size > _MOST_ENTRIES_PER_ROW * n_rows:
        logger.info("keeping maximum likelihood, as rows are few; for a margin, %s", FEWER_COLUMNS)
    return too_few
