"""Large-margin nearest neighbours, and its extensions.

Equations are numbered as in Weinberger, Sha and Saul, *Convex Optimizations for Distance Metric
Learning and Pattern Classification*. Throughout, `components` is L, and M = L'L.

========  ===============================  ================================================
Equation  Meaning                          Where
========  ===============================  ================================================
1         The distance under M             `distml.learners.metric.base.LinearMetric`
2         Targets, and so the triples      `distml.learners.neighbors.margins.target_neighbors`
3         Triples that break the margin    `sweep.Sweeper.search`
4         Pull plus C times push           `objective.exact_objective`
4         The pull term                    `objective.pull`
4         The push term, and its gradient  `hinge.push_loss`, `hinge.push_and_gradient`
..        The energy rule                  `energy.energy`
..        One metric a class               `by_class.under_own_metrics`
========  ===============================  ================================================

A fit is rounds of `training.Training.advance`: a `sweep` finds the `triples` that matter, and one
of the `solvers` improves L over them.
"""
