"""Rows, passes and clusters: the only place that schedules work."""
