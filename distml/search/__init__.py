"""Exact search: each query's nearest rows, or the rows within its radius."""
