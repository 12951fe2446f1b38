"""The round loop, and solvers over `parameters -> (loss, gradient)`."""
