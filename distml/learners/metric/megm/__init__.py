"""MEGM: the metric under which a Gaussian vote of the other rows best predicts each label.

Equations are numbered as in Zaidi and Squire, *SVMs and Data Dependent Distance Metric*.

========  =================================  =======================================
Equation  Meaning                            Where
========  =================================  =======================================
5, 6      The votes' shares, and error E     `votes._error`
7         A Gaussian vote                    `softmax.strips.tiles`, `votes._vote`
8         dE/dA, corrected                   `votes.squared_error`, `softmax.strips`
          The pull towards the start         `objective.Deformation.objective`
========  =================================  =======================================
"""
