"""Large-margin nearest neighbour metric learning."""
