"""The large-margin hidden Markov model of Sha and Saul.

Its states emit by the matrices of the mixtures, whose traces, solvers and choice of C it shares.
What differs is the hinge, which is one a sequence (`hinge.violations`), and the decision, which is
a path (`viterbi.best_paths`).

Throughout, sequence i is rows `edges[i]` to `edges[i + 1]`, and `transitions` has the shape
(n_states + 1, n_states), with a last row for the first state.
"""
