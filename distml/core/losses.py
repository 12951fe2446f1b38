"""Losses of one margin, for use inside kernels."""

from distml.kernels.jit import inner_kernel


@inner_kernel
def smoothed_hinge(violation: float, width: float) -> tuple[float, float]:
    """Return `max(violation, 0)` with its corner rounded over `width`, and the slope of that.

    There is no branch on the violation, whose sign no CPU can guess.
    """
    width = max(width, 1e-100)
    slope = min(max(violation + width / 2, 0.0) * (1 / width), 1.0)
    return slope**2 * width / 2 + max(violation - width / 2, 0.0), slope
