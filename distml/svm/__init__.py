"""One RBF SVM a class, under the Euclidean metric or a learned one."""
