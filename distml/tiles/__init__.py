"""Blocked distance loops over plain arrays."""
