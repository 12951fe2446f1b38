"""MEGM: the metric under which a Gaussian vote of the other rows best predicts each label.

Equations are numbered as in Zaidi and Squire, *SVMs and Data Dependent Distance Metric*.

========  =================================  =====================================
Equation  Meaning                            Where
========  =================================  =====================================
5, 6      The votes' shares, and error E     `votes._error`
7         A Gaussian vote                    `votes._exponents`, `votes._vote`
8         dE/dA, corrected                   `votes.vote_slopes`, `votes.gradient`
          The pull towards the start         `objective.Deformation.objective`
========  =================================  =====================================
"""
