"""Gaussian mixture classifiers, by maximum likelihood and by large margins.

Equations are numbered as in Weinberger, Sha and Saul, *Convex Optimizations for Distance Metric
Learning and Pattern Classification*. Throughout, `vectors` are rows `v = [x, 1]`, and `matrices`
are the A of eq. 10, in the shape (n_classes, n_components, d + 1, d + 1).

========  ===========================  ==========================================
Equation  Meaning                      Where
========  ===========================  ==========================================
5         A Gaussian for each class    `likelihood.gaussians.fit_gaussians`
6         Bayes' rule, as scores       `likelihood.gaussians.Mixtures.matrices`
7         The least score wins         `scores.classifier.class_scores`
8, 11     A margin of 1                `margin.hinge.violations`
9         Traces plus hinges           `margin.objective.Objective`
10        One matrix a component       `margin.objective.semidefinite`
========  ===========================  ==========================================

With few rows, `likelihood.shrinkage` and `likelihood.damping` regularise eq. 5.
"""
