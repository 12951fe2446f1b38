"""Failures that callers tell apart. Bad input is a plain ValueError or OSError."""


class ClusterError(RuntimeError):
    """The cluster, not the input, is why the work could not be done."""
