"""Columns of any type, held by Arrow, as one matrix of floats and its `Schema`."""
