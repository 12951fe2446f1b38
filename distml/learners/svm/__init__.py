"""One-vs-all RBF SVMs, under the Euclidean metric or a learned one.

Equations are numbered as in Zaidi and Squire, *SVMs and Data Dependent Distance Metric*.

========  =================================  ===============================
Equation  Meaning                            Where
========  =================================  ===============================
1         The dual                           `smo.smo`, `solver.solve`
          A squared hinge on a fixed basis   `landmarks`
4         The kernel under a map A           `kernels.dense.kernel_between`
          A machine's output                 `outputs.Expansion.outputs`
          The highest output wins            `outputs.winners`
          GASVM1's and GASVM2's metrics      `metrics.Recipe`, `class_maps`
========  =================================  ===============================
"""
