"""What the large-margin estimators share: their options, their fit, and what it leaves."""

from typing import Any

import numpy as np
from sklearn.utils import check_random_state

from distml.engine.capacity import require_memory
from distml.gmm.descent import STEPS_ON_PATH, Solver
from distml.gmm.mixtures import FEWER_COLUMNS, Likelihood
from distml.gmm.objective import semidefinite, trace_weights
from distml.gmm.problem import Problem
from distml.gmm.training import Trained, Trainer
from distml.options import check_choice, check_count, check_number

# The share of the objective that may be spent on giving every metric a centroid.
_RIDGE_SHARE = 1e-4

_COPIES_IN_SOLVER = 24


class MarginModel:
    """Fits `matrices_` to a `Problem`."""

    C: Any
    n_components: int
    solver: str
    whiten: bool
    max_iter: int
    tol: Any
    random_state: Any

    def _checked_likelihood(self) -> Likelihood:
        """Check the options, and return those of the maximum-likelihood start."""
        if self.C != "auto":
            check_number('C, unless "auto",', self.C)
        if self.tol != "auto":
            check_number('tol, unless "auto",', self.tol, zero_allowed=True)
        check_count("n_components", self.n_components)
        check_count("max_iter", self.max_iter, minimum=0)
        check_choice("solver", self.solver, STEPS_ON_PATH)
        for name in ("whiten", "outlier_weights"):
            if not isinstance(flag := getattr(self, name, False), bool | np.bool_):
                raise ValueError(f"{name} must be True or False, not {flag!r}")
        return Likelihood(self.n_components, self.random_state)

    def _fit_matrices(self, problem: Problem, groups: np.ndarray | None) -> None:
        size = problem.baseline.nbytes
        what = f"a large-margin fit of {problem.baseline.size:,} parameters"
        require_memory(what, FEWER_COLUMNS, driver=_COPIES_IN_SOLVER * size, task=2 * size)
        weights = trace_weights(problem.frame, self.whiten)
        trained = self._train(problem, groups, weights)
        loss = trained.C * problem.exact_loss(trained.forms)
        forms = trained.forms
        allowance = _RIDGE_SHARE * ((forms * weights).sum() + loss) if trained.n_steps else 0.0
        forms = semidefinite(forms, weights, allowance)
        self._frame, self._forms = tuple(problem.frame), forms
        self.matrices_ = problem.frame.forms_on_rows(forms)
        self.objective_ = float((forms * weights).sum() + loss)
        self.C_, self.blend_ = trained.C, trained.blend
        self.history_, self.n_iter_ = list(trained.history), max(trained.n_steps, 1)

    def _train(self, problem: Problem, groups: np.ndarray | None, weights: np.ndarray) -> Trained:
        tol = np.clip(1e-8 * len(problem.rows), 1e-4, 1e-2) if self.tol == "auto" else self.tol
        solver = Solver(self.solver, self.max_iter, float(tol))
        trainer = Trainer(
            type(self).__name__, weights, solver, check_random_state(self.random_state)
        )
        if self.max_iter == 0:
            return trainer.baseline(problem, trainer.path[0] if self.C == "auto" else float(self.C))
        if self.C == "auto":
            return trainer.automatic(problem, groups)
        return trainer.at(problem, float(self.C))


def group_vector(groups: Any, n_rows: int) -> np.ndarray | None:
    """Bring one group a row to the driver."""
    if groups is None:
        return None
    groups = np.asarray(groups).ravel()
    if len(groups) != n_rows:
        raise ValueError(f"X has {n_rows} rows, but groups has {len(groups)} entries")
    return groups
