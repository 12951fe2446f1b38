"""Which learner suits some data, by cross-validation.

| File | Job |
|---|---|
| `candidates.py` | The learners that suit a shape |
| `folds.py` | Folds that keep groups and sequences whole, and samples of them |
| `trials.py` | Fitting candidates on a fold, and what they make of its held-out rows |
| `scores.py` | The scores, their intervals and their differences |
| `race.py` | The rounds, in which hopeless candidates drop out, and the table |
| `table.py` | That table in words, for the terminal and the pages |
| `estimator.py` | `AutoClassifier` |
"""
