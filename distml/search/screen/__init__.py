"""Distances between many rows, on plain arrays.

A search passes over rows in three steps, and none can lose a result. `plan` leaves out the `cells`
that are too far away. `loop` rejects most other pairs by their int16 `screen` codes, and measures
the rest in float64. `nearest` and `within` consume those. For a few columns, a `tree` stands in for
the first two steps, and `tuning` chooses among all this from a sample.

`dense` is for learners that need every distance.
"""
