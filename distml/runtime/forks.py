"""A forked child has its parent's thread pools and clients, but none of the threads behind them."""

import os
import sys
import threading
from typing import Any
from weakref import WeakSet

import dask.threaded

# Work that is sent to one of these would wait for ever, so it stays on the child's own threads.
inherited_clients: WeakSet[Any] = WeakSet()


def _disown() -> None:
    dask.threaded.default_pool = None
    dask.threaded.pools.clear()
    dask.threaded.pools_lock = threading.Lock()
    if client_type := getattr(sys.modules.get("distributed.client"), "Client", None):
        inherited_clients.update(client_type._instances)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_disown)
