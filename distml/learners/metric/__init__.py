"""Learners of a distance or a similarity."""
