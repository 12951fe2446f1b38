"""Reading a value out of another worker's memory, for a moment.

As a task's input it would be copied before the task starts, along with all the others. A search
visits every block, and the blocks together may be more than a worker can hold.
"""

import time
from typing import Any

from dask.utils import parse_timedelta

from distml.core.errors import ClusterError
from distml.runtime.settings import current_worker, setting

_RETRY_SECONDS = 0.2


class Loan:
    """Names a future's value. On the driver it keeps that alive, and only the key travels."""

    def __init__(self, future: Any) -> None:
        self._future, self._key = future, future.key

    def __getstate__(self) -> dict[str, Any]:
        return {"_key": self._key}

    def take(self) -> Any:
        """Return the value, wherever it is."""
        if (worker := current_worker()) is None:
            return self._future.result()
        value = _fetch(worker, self._key)
        return self._awaited(worker) if value is None else value

    def _awaited(self, worker: Any) -> Any:
        """The value was lost. Free this thread, as the scheduler may need it to make another."""
        from distributed import rejoin, secede

        deadline = time.monotonic() + parse_timedelta(setting("worker-timeout", "1 hour"))
        secede()
        try:
            while (value := _fetch(worker, self._key)) is None:
                if time.monotonic() > deadline:
                    raise ClusterError(f"no worker has computed the lost block {self._key} again")
                time.sleep(_RETRY_SECONDS)
        finally:
            rejoin()
        return value


def _fetch(worker: Any, key: Any) -> Any:
    from distributed.utils import sync
    from distributed.utils_comm import gather_from_workers

    async def from_peers() -> Any:
        holders = await worker.scheduler.who_has(keys=[key])
        return (await gather_from_workers(holders, worker.rpc, who=worker.address))[0].get(key)

    value = worker.data.get(key)
    return sync(worker.loop, from_peers) if value is None else value
