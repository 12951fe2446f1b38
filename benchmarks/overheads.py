"""What a pass costs beyond its work: the figures of distml/runtime/costs.py."""

import dask
import numpy as np
from timing import race

import distml
from distml.runtime.compute import compute
from distml.runtime.parts import Call

FEW, MANY = 2, 32


def empty_passes():
    """Return the seconds of a pass and of each task in it, when the tasks do nothing."""
    passes = {n: lambda n=n: compute([Call(int) for _ in range(n)]) for n in (FEW, MANY)}
    seconds = race(passes, repeats=30)
    per_task = (seconds[MANY] - seconds[FEW]) / (MANY - FEW)
    return seconds[FEW] - FEW * per_task, per_task


def main():
    print("| Where | A pass, ms | Each task, ms |\n|---|---|---|")
    with dask.config.set(num_workers=2):
        print("| Two threads | {:.2f} | {:.2f} |".format(*np.multiply(1e3, empty_passes())))
    with distml.open_cluster(workers=2):
        print("| Two workers, TLS | {:.1f} | {:.2f} |".format(*np.multiply(1e3, empty_passes())))
        seconds = race({"fetch": lambda: compute([Call(np.ones, 2**23)])})["fetch"]
    print(f"\nFrom a worker to the driver: {2**26 / seconds / 1e6:.0f} MB/s")


if __name__ == "__main__":
    main()
