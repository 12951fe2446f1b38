"""Exact neighbour and impostor search."""
