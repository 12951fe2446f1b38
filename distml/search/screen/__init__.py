"""Exact search within one block of rows, on plain arrays. docs/exactness.md has the proof.

A search takes three steps, and none can lose a result. `plan` leaves out the `cells` that are too
far from a query. `tiles` rejects most other pairs by their int16 `codes`, which is the screen. What
passes is measured in float64 by one of the `metrics`, for `nearest` or `within`. For a few columns
a `tree` stands in for the first two steps, and `tuning` chooses among all this from a sample.

| Word | Meaning |
|---|---|
| point | A row as the screen sees it: centred, scaled, within a ball, perhaps on principal axes |
| code | A point rounded to int16 |
| score | `q.x - |x|^2 / 2`, which for one query q falls as the distance to x grows |
| radius, limit | How far a query searches among codes, and the score that says the same |
| stage | Some leading coordinates, after which the screen may already reject a pair |
| position | A row's place in its block's order, which is by cell or by leaf |
| hit | A pair that passes the screen |
"""
