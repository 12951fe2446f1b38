"""What is done with a model, whichever learner it holds: apply it, score it, compare it."""
