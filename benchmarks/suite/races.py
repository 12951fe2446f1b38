"""What a race is, and how thoroughly it is run."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

OURS = "distml"


class Form(NamedTuple):
    """How thorough a run is. Times are in seconds."""

    name: str
    row_divisor: int
    runs: int
    repeat_seconds: float  # a step is run again until it has had this long
    cap: float
    least_peer_cap: float


FULL = Form("full", 1, 5, 0.4, 40, 1.5)
QUICK = Form("quick", 4, 3, 0.15, 10, 0.75)


class Contender(NamedTuple):
    label: str
    job: Callable
    process: str = OURS
    steps: tuple[str, ...] | None = None  # by default, all of the race's

    def enters(self, step):
        return self.steps is None or step in self.steps


@dataclass
class Race:
    """The first contender is ours against peers, or else the way that our others are set against.

    `ratios` are the floor and the goal of our speed over the rival's, unless they are the usual.
    A race that `is_quoted` in the manual gets more runs, and its best peer is never stopped.
    `referee(path, facts)` turns what a contender says of its answer into facts that compare.
    """

    table: str
    subject: str
    input: str
    read: Callable
    contenders: list[Contender]
    steps: tuple[str, ...] = ("run",)
    ratios: tuple[float, float] | None = None
    is_quoted: bool = False
    referee: Callable | None = None
    conditions: tuple[str, ...] = ()

    @property
    def has_peers(self):
        return self.contenders[0].label == OURS

    @property
    def key(self):
        return ".".join([self.table, self.subject, self.input, *self.conditions])


def lineup(job, ours, peers=()):
    """Give a job our entry, and then that of each peer."""
    theirs = (Contender(p.label, partial(job, p.build), p.process, p.steps) for p in peers)
    return [Contender(OURS, partial(job, ours)), *theirs]
