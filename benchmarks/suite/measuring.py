"""Run a race: the contenders take turns at each step, and each one's median is kept."""

import math
import statistics
from dataclasses import dataclass, field

import numpy as np

from . import child
from .inputs import WARM_UP
from .processes import Child, Failure

# A peer is given this many times our time, which is enough to tell whether the goal is met.
_PEER_CAP_RATIO = 2.5
# A peer that takes so many times as long as another is not run again.
_HOPELESS_RATIO = 2
# A result within this ratio of level is worth more runs.
_CLOSE_RATIO, _CLOSE_RUNS = 1.3, 3
_COMPILING_ATTEMPTS = 4
# What a race that the manual quotes gets in place of its form's seconds.
_QUOTED = {"repeat_seconds": 2.0, "cap": 300}


@dataclass
class Timing:
    """One contender at one step."""

    runs: list[float] = field(default_factory=list)
    facts: dict = field(default_factory=dict)

    @property
    def seconds(self):
        return statistics.median(self.runs) if self.runs else math.inf

    def record(self):
        timed = {"seconds": self.seconds, "runs": self.runs} if self.runs else {}
        return timed | self.facts


class Track:
    """What outlasts a race: the children, and the folder in which they find their inputs."""

    def __init__(self, peer_python, folder, is_narrow=False):
        self.peer_python, self.folder, self.is_narrow = peer_python, folder, is_narrow
        self.children, self.kernels = {}, {}

    def stored(self, name, read):
        if not (path := self.folder / f"{name}.npz").exists():
            np.savez(path, *read())
        return path

    def child_for(self, race, contender):
        """Return a child that has run the job on a few rows. A cap may have ended the last."""
        name = contender.process
        if name not in self.children or not self.children[name].is_alive:
            self.children[name] = Child(name, self.peer_python, self.folder, self.is_narrow)
        process = self.children[name]
        if (key := (race.table, race.subject, race.steps, contender.label)) not in process.warmed:
            steps = [step for step in race.steps if step == race.steps[0] or contender.enters(step)]
            process.ask(child.warm_up, contender.job, steps, self.stored("warm-up", WARM_UP.read))
            process.warmed.add(key)
        if name not in self.kernels:
            self.kernels[name] = process.ask(child.blas_kernels)
        return process

    def close(self):
        for process in self.children.values():
            process.close()


class Heat:
    """One running of a race."""

    def __init__(self, race, form, track):
        self.race, self.track = race, track
        self.form = form._replace(**_QUOTED) if race.is_quoted else form
        self.path = track.stored(race.input, race.read)
        self.opened, self.dropped = {}, set()

    def run(self):
        """Return {step: {label: record}}. Whatever ran has "seconds", "over" or "failure"."""
        results = {step: self._run_step(step) for step in self.race.steps}
        for process in set(self.opened.values()):
            if process.is_alive:
                process.ask(child.close_jobs)
        return results

    def _run_step(self, step):
        entrants = [c for c in self.race.contenders if c.enters(step)]
        timings = {contender.label: Timing() for contender in entrants}
        entrants = [contender for contender in entrants if contender.label not in self.dropped]
        while entrants:
            for contender in entrants:
                timing = timings[contender.label]
                self._take_turn(contender, step, timing, self._cap(timing, *timings.values()))
            entrants = [c for c in entrants if self._is_due(timings[c.label], *timings.values())]
        return {label: timing.record() for label, timing in timings.items()}

    def _take_turn(self, contender, step, timing, cap):
        try:
            process = self._ready(contender, step)
            if timing.runs:
                timing.runs.append(_seconds(process, contender.label, step, cap))
            else:
                process.ask(child.release_memory)
                with process.watching_memory(timing.facts):
                    timing.runs.append(_seconds(process, contender.label, step, cap))
                facts = process.ask(child.check_step, contender.label, step)
                timing.facts |= self.race.referee(self.path, facts) if self.race.referee else facts
        except (TimeoutError, Failure) as error:
            timing.runs.clear()
            timing.facts = {"failure": str(error)} if isinstance(error, Failure) else {"over": cap}
            if step == self.race.steps[0]:
                self.dropped.add(contender.label)

    def _ready(self, contender, step):
        process, label = self.track.child_for(self.race, contender), contender.label
        if self.opened.get(label) is not process:
            process.ask(child.open_job, label, contender.job, self.path)
            if step != self.race.steps[0]:  # which the later steps build on
                process.ask(child.time_step, label, self.race.steps[0])
            self.opened[label] = process
        return process

    def _cap(self, timing, first, *others):
        if timing is first or timing.runs or not self.race.has_peers:
            return self.form.cap
        enough = math.inf if self.race.is_quoted else _PEER_CAP_RATIO * first.seconds
        best = min(other.seconds for other in others)
        return max(self.form.least_peer_cap, min(enough, _HOPELESS_RATIO * best, self.form.cap))

    def _is_due(self, timing, first, *others):
        """Whether to run it once more."""
        if not 0 < len(timing.runs) < self.form.runs:
            return False
        best = min((other.seconds for other in others), default=math.inf)
        if self.race.has_peers and timing is not first and timing.seconds > _HOPELESS_RATIO * best:
            return False
        is_close = 1 / _CLOSE_RATIO < best / first.seconds < _CLOSE_RATIO
        patience = _CLOSE_RUNS if is_close and len(timing.runs) < _CLOSE_RUNS else 1
        return sum(timing.runs) < patience * self.form.repeat_seconds


def _seconds(process, label, step, cap):
    for _ in range(_COMPILING_ATTEMPTS):
        if seconds := process.ask(child.time_step, label, step, cap=cap):
            return seconds
    raise Failure("compiles at every call")
