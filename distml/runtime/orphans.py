"""Let any new worker take the tasks whose preferred worker is gone."""

from typing import Any

from distributed import SchedulerPlugin


class ReleaseOrphans(SchedulerPlugin):
    """Once a task has found no worker at all, Dask waits for the preferred one, even if it is dead.

    That would stall a fit for ever whenever all its workers are replaced at once.
    """

    name, idempotent = "distml-release-orphans", True

    def start(self, scheduler: Any) -> None:  # type: ignore[override]
        self._scheduler = scheduler

    def transition(self, key: Any, start: str, finish: str, *_: Any, **__: Any) -> None:
        if finish == "no-worker" and self._scheduler.tasks[key].loose_restrictions:
            self._scheduler.set_restrictions({key: None})
