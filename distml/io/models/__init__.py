"""Model files, and the trees of values that they share with checkpoints."""
