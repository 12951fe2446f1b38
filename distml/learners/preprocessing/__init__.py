"""Scaling and principal components, each from one pass over the rows."""
