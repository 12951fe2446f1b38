"""Hold measured times against the floors and goals."""

import math
from dataclasses import dataclass, field

from .races import OURS

WIN, LEVEL, LOSS, SLIGHT, REPORTED = "win", "level", "loss", "slight", "reported"

SHORT_SECONDS, SLACK_SECONDS = 0.1, 0.02
# Our speed over that of the rival: the floor, and the goal.
PEER_RATIOS, INTERFACE_RATIOS = (1, 2), (1 / 1.15, math.inf)


@dataclass
class Cell:
    """Our record at one step, and that of the rival that it is judged against, if any."""

    table: str
    subject: str
    input: str
    step: str
    ratios: tuple[float, float] | None
    way: str
    ours: dict
    rival_name: str | None
    rival: dict | None
    answer_to_match: dict = field(default_factory=dict)

    @property
    def is_interface(self):
        return self.way != OURS

    @property
    def speedup(self):
        """The rival's time over ours. It is a bound if either was stopped at its cap."""
        return seconds(self.rival) / seconds(self.ours)

    @property
    def verdict(self):
        if "failure" in self.ours:
            return LOSS
        if not self.rival or not self.ours or self.way == "workers":
            return REPORTED
        if "over" in self.ours:
            return REPORTED if "over" in self.rival else LOSS
        is_near = seconds(self.ours) - seconds(self.rival) <= SLACK_SECONDS
        floor, goal = self.ratios or (INTERFACE_RATIOS if self.is_interface else PEER_RATIOS)
        if self.speedup >= goal:
            return WIN
        if self.is_interface:
            return LEVEL if self.speedup >= floor else SLIGHT if is_near else LOSS
        if not self.ratios and seconds(self.rival) <= SHORT_SECONDS:
            return LEVEL if is_near else LOSS
        return LEVEL if self.speedup >= floor else LOSS


def seconds(record):
    return record.get("seconds", record.get("over", math.inf))


def cells_of(result):
    """Yield the cells of one race's saved result."""
    for step, records in result["steps"].items():
        place = result["table"], result["subject"], result["input"], step, result["ratios"]
        (first_name, first), *others = records.items()
        if first_name != OURS:
            rival = first if seconds(first) < math.inf else None
            yield from (Cell(*place, way, record, first_name, rival) for way, record in others)
        else:
            timed = [(name, record) for name, record in others if seconds(record) < math.inf]
            fastest = min(timed, key=lambda pair: seconds(pair[1]), default=(None, None))
            # A peer that sat out the first step has not learned what we have.
            fitted = next(iter(result["steps"].values()))
            answers = [record for name, record in timed if name in fitted and "seconds" in record]
            yield Cell(*place, first_name, first, *fastest, min(answers, key=seconds, default={}))
