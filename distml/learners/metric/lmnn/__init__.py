"""Large-margin nearest neighbours, and its extensions.

Equations are numbered as in Weinberger, Sha and Saul, *Convex Optimizations for Distance Metric
Learning and Pattern Classification*. Throughout, `components` is L, and M = L'L.

========  ===============================  ================================================
Equation  Meaning                          Where
========  ===============================  ================================================
1         The distance under M             `distml.learners.metric.base.LinearMetric`
2         Targets, and so the triples      `targets.find_targets`
3         Triples that break the margin    `sweep.Sweeper`
4         Pull plus C times push           `objective.exact_objective`
4         The pull term                    `objective.Scatter`
4         The push term, and its gradient  `hinge.push_loss`, `hinge.loss_and_gradient`
..        The energy rule                  `energy.energy`
..        One metric a class               `by_class.ClassMetrics`
========  ===============================  ================================================

A fit is rounds of `training.Training.advance`: a `sweep` finds the `triples` that matter, and one
of the `solvers` improves L over them. `learning` runs that loop on each sample of the rows.
"""
