"""Maximum likelihood: `GMMClassifier`, and the start of the large-margin models."""
