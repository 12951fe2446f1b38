"""Refuse at once the work that cannot fit in memory however it is cut up."""

from dask.utils import format_bytes

from distml.runtime.settings import SMALL_BYTES, active_client, setting, workers_of


def require_memory(what: str, advice: str, *, driver: float, task: float = 0) -> None:
    """Raise unless this process can hold `driver` bytes, and each worker `task` bytes.

    Both are the least that the work needs, so that nothing which would fit is refused.
    """
    if max(driver, task) <= SMALL_BYTES:
        return
    from distributed.system import MEMORY_LIMIT

    places = [(driver, MEMORY_LIMIT, "this process"), (task, worker_memory(), "each worker")]
    for needed, limit, place in places:
        if needed > limit:
            raise MemoryError(
                f"{what} needs at least {format_bytes(int(needed))} in {place}, "
                f"which has {format_bytes(limit)}; {advice}"
            )


def worker_memory() -> int:
    """Return the memory limit of the smallest worker, even if its job is still in a queue."""
    from distributed.system import MEMORY_LIMIT

    if declared := setting("worker-memory"):
        return declared
    client = active_client()
    workers = workers_of(client).values() if client else ()
    return min((info["memory_limit"] or MEMORY_LIMIT for info in workers), default=MEMORY_LIMIT)
