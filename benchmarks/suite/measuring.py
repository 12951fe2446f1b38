"""Run a race: the contenders take turns at each step, and each one's median is kept."""

import statistics
from dataclasses import dataclass, field, replace

import numpy as np

from . import child
from .inputs import UNTUNED
from .plan import Contender
from .processes import Child, Failure

# A peer is given this many times our time, which is enough to tell whether the goal is met.
_PEER_CAP_RATIO = 2.5
# A first run that is so many times the fastest peer's is not worth repeating.
_HOPELESS_RATIO = 2
_CLOSE_RATIO, _CLOSE_RUNS = 1.3, 3


@dataclass
class Timing:
    """One contender at one step."""

    runs: list[float] = field(default_factory=list)
    facts: dict = field(default_factory=dict)

    @property
    def seconds(self):
        return statistics.median(self.runs)

    def record(self):
        timed = {"seconds": self.seconds, "runs": self.runs} if self.runs else {}
        return timed | self.facts


class Track:
    """The children, and the folder in which they find their inputs."""

    def __init__(self, form, peer_python, folder):
        self.form, self.peer_python, self.folder = form, peer_python, folder
        self.children, self.kernels = {}, {}

    def close(self):
        for process in self.children.values():
            process.close()

    def run(self, race):
        """Return {step: {label: record}}, in which a record has "seconds", "over" or "failure"."""
        self.path, self.opened = self._stored(race.input, race.read), {}
        self.dropped = {}
        results = {step: self._run_step(race, step) for step in race.steps}
        for process in set(self.opened.values()):
            if process.is_alive:
                process.ask(child.close_jobs)
        return results

    def _stored(self, name, read):
        if not (path := self.folder / f"{name}.npz").exists():
            np.savez(path, **read()._asdict())
        return path

    def _run_step(self, race, step):
        entrants = [c for c in race.contenders if step in (c.steps or race.steps)]
        timings = {contender.label: Timing() for contender in entrants}
        while entrants:
            for contender in entrants:
                self._take_turn(race, contender, step, timings)
            entrants = [c for c in entrants if self._runs_again(race, c.label, timings)]
        return {label: timing.record() for label, timing in timings.items()}

    def _take_turn(self, race, contender, step, timings):
        timing, cap = timings[contender.label], self._cap(race, contender.label, timings)
        if contender.label in self.dropped:
            timing.facts = {"skipped": self.dropped[contender.label]}
            return
        try:
            process = self._ready(race, contender, step)
            if timing.runs:
                timing.runs.append(self._time(process, contender, step, self.form.cap))
                return
            process.ask(child.release_memory)
            with process.watching_memory(timing.facts):
                timing.runs.append(self._time(process, contender, step, cap))
            timing.facts |= process.ask(child.check_step, contender.label, step)
        except (TimeoutError, Failure) as error:
            timing.runs.clear()
            timing.facts = {"failure": str(error)} if isinstance(error, Failure) else {"over": cap}
            if step == race.steps[0] or isinstance(error, Failure):
                self.dropped[contender.label] = f"no {step}"

    def _time(self, process, contender, step, cap):
        runs = (process.ask(child.time_step, contender.label, step, cap=cap) for _ in range(4))
        if (seconds := next(filter(None, runs), None)) is None:
            raise Failure("compiles at every call")
        return seconds

    def _ready(self, race, contender: Contender, step):
        """Return the contender's child, started anew if a cap ended it, and ready for `step`."""
        name, label = contender.process, contender.label
        if name not in self.children or not self.children[name].is_alive:
            self.children[name] = Child(name, self.peer_python, self.folder)
        process = self.children[name]
        if self.opened.get(label) is not process:
            self._warm_up(process, race, contender)
            process.ask(child.open_job, label, contender.job, self.path)
            self.opened[label] = process
            if step != race.steps[0]:  # which the later steps build on
                process.ask(child.time_step, label, race.steps[0], cap=self.form.cap)
        return process

    def _warm_up(self, process, race, contender):
        if (key := (race.table, race.subject, contender.label)) not in process.warmed:
            small = replace(UNTUNED["150-rows"], rows=60, dtype="float32")
            process.ask(child.warm_up, contender.job, self._stored("warm-up", small.read))
            process.warmed.add(key)
            if contender.process not in self.kernels:
                self.kernels[contender.process] = process.ask(child.blas_kernels)

    def _cap(self, race, label, timings):
        ours, *others = timings.values()
        if not race.has_peers or timings[label] is ours:
            return self.form.cap
        enough = _PEER_CAP_RATIO * ours.seconds if ours.runs else self.form.cap
        best = min((timing.seconds for timing in others if timing.runs), default=enough)
        return max(self.form.least_peer_cap, min(enough, _HOPELESS_RATIO * best))

    def _runs_again(self, race, label, timings):
        timing, (first, *others) = timings[label], timings.values()
        if not timing.runs or len(timing.runs) >= self.form.runs:
            return False
        best = min((other.seconds for other in others if other.runs), default=np.inf)
        if race.has_peers and timing is not first and timing.seconds > _HOPELESS_RATIO * best:
            return False
        is_close = first.runs and 1 / _CLOSE_RATIO < best / first.seconds < _CLOSE_RATIO
        patience = _CLOSE_RUNS if is_close and len(timing.runs) < _CLOSE_RUNS else 1
        return sum(timing.runs) < patience * self.form.repeat_seconds
