"""What scheduling and transport cost, and the task counts that follow. No result depends on them.

`python benchmarks/cores.py overheads` measures these figures. They only need to be right within
a factor of two or so, as the work itself is timed while it runs.
"""

import math

# The driver's time for one task, with waking a core and adding a result: on its own threads, and
# through a scheduler.
THREAD_TASK_SECONDS, CLUSTER_TASK_SECONDS = 1.2e-4, 2e-3

# What a pass on a cluster takes beyond its tasks.
CLUSTER_PASS_SECONDS = 0.01

# Over one TLS connection.
BYTES_PER_SECOND = 2.5e8

# Data that is kept is read again, so about this many passes share the cost of moving it.
PASSES_PER_MOVE = 10

# A guess at a job that has never been timed, such as a fit on one fold, from its input.
JOB_SECONDS_PER_BYTE = 1e-6

# The serial part of any fit takes about as long as this many rows take in the slowest.
SERIAL_FIT_ROWS = 400

# A fit on fewer values mostly holds the GIL, if a row counts as so many columns wider.
INTERPRETED_VALUES, COLUMNS_PER_ROW = 40_000, 25

# With more rows than this for each core, a fit keeps them all busy without others beside it.
TEAM_ROWS_PER_CORE = 25_000

# A search: one coordinate of one pair in the int16 screen, and one column of all that a query
# measures in float64.
SCREENING_SECONDS, MEASURING_SECONDS = 8e-12, 2.5e-8

# Several tasks a core even out the load, while scheduling them takes under this share of the pass.
_MOST_WAVES, _SCHEDULING_SHARE = 8, 0.02


def task_count(seconds: float, n_cores: int, task_seconds: float) -> int:
    """Count the tasks that end some work soonest. `seconds / n + n task_seconds` is to be least."""
    if (count := math.sqrt(seconds / task_seconds)) <= n_cores:
        return max(1, int(count))
    n_waves = _SCHEDULING_SHARE * seconds / n_cores / (n_cores * task_seconds)
    return n_cores * max(1, min(int(n_waves), _MOST_WAVES))


def pass_seconds(seconds: float, n_cores: int, task_seconds: float) -> float:
    """Estimate the time from the start of some work to its end, at its best task count."""
    count = task_count(seconds, n_cores, task_seconds)
    return seconds / min(count, n_cores) + min(count, n_cores) * task_seconds
