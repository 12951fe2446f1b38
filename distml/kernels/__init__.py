"""Compiled building blocks on plain arrays: how they are built and cached, SIMD, dense strips."""
