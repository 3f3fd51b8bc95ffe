"""Runs one workload on one route, with the contenders taking turns."""

import contextlib
import dataclasses
import math
import re
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

from contenders import Contender, Launch
from job import Failure, Job, Process
from results import COUNTS, Cell
from workloads import Workload

LAUNCH_LIMIT = 30.0
# Launches and whole applications take too long for many turns.
LONG_TURNS = 3
# In hartree, from one rank of Debian's NWChem without osc.
ENERGIES = {"water_dft": -76.3849516, "water_ccsd": -76.1193540}


@dataclasses.dataclass(frozen=True)
class Settings:
    turns: int
    turn_seconds: float
    # How long one answer may take, beyond what the size of the data explains.
    limit: float
    counts: bool
    isolated: bool
    wrapper: Sequence[str]
    nwchem_inputs: Path


@dataclasses.dataclass
class _Entry:
    launch: Launch
    cell: Cell
    iterations: int = 1
    spent: float = 0.0


class Arena:
    """Keeps jobs alive from one workload to the next, and replaces those that fail."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._jobs: dict[Launch, Job] = {}

    def close(self) -> None:
        for job in self._jobs.values():
            job.hang_up()
        deadline = time.monotonic() + self._settings.limit
        for job in self._jobs.values():
            # A profiler around the ranks writes its file as they end.
            with contextlib.suppress(Failure):
                job.wait(max(0.0, deadline - time.monotonic()))
            job.kill()
        self._jobs.clear()

    def measure(
        self, workload: Workload, route: str, contenders: list[Contender]
    ) -> dict[str, Cell]:
        launches = {each.name: each.launch(route, workload) for each in contenders}
        entries = {name: _Entry(launch, Cell()) for name, launch in launches.items() if launch}
        if workload.kind in ("startup", "nwchem"):
            self._launch_in_turns(workload, route, list(entries.values()))
        else:
            self._run_in_turns(workload, route, list(entries.values()))
        return {name: e.cell for name, e in entries.items() if e.cell.verdict != "unsupported"}

    def _healthy(self, entries: list[_Entry]) -> Iterator[_Entry]:
        return (entry for entry in entries if entry.cell.verdict == "ok")

    @contextlib.contextmanager
    def _recording_failure(self, entry: _Entry) -> Iterator[None]:
        try:
            yield
        except Failure as failure:
            entry.cell.verdict, entry.cell.detail = failure.verdict, failure.detail
            if job := self._jobs.pop(entry.launch, None):
                job.kill()

    def _start(self, launch: Launch) -> Job:
        limit = LAUNCH_LIMIT + self._settings.limit
        return Job(launch, self._settings.isolated, self._settings.wrapper, limit)

    def _run_in_turns(self, workload: Workload, route: str, entries: list[_Entry]) -> None:
        settings = self._settings
        limit = settings.limit + workload.bytes() / 20e6
        # Ranks or threads that share a core only meet if a turn outlasts their time slices.
        crowded = workload.ranks > 2 or workload.threads > 1
        turn_seconds = settings.turn_seconds * (8 if crowded else 1)
        for entry in entries:
            with self._recording_failure(entry):
                if entry.launch not in self._jobs:
                    self._jobs[entry.launch] = self._start(entry.launch)
                answers = self._jobs[entry.launch].ask("prepare " + workload.spec(route), limit)
                entry.cell.verdict = answers[0][0]
                if entry.cell.verdict == "ok" and settings.counts:
                    self._count(entry, workload, limit)
                elif entry.cell.verdict == "ok":
                    self._calibrate(entry, turn_seconds, limit)
        budget = settings.turns * turn_seconds
        for turn in range(0 if settings.counts else settings.turns):
            for entry in self._healthy(entries):
                # Where one iteration outlasts a turn, there are fewer turns.
                if entry.spent < (2 if turn >= 3 else 10) * budget:
                    with self._recording_failure(entry):
                        seconds, elapsed = self._time(entry, limit)
                        entry.spent += elapsed
                        entry.cell.seconds.append(seconds / (entry.iterations * _calls(workload)))
        for entry in self._healthy(entries):
            with self._recording_failure(entry):
                _finish(self._jobs[entry.launch], limit)

    def _time(self, entry: _Entry, limit: float) -> tuple[float, float]:
        """The slowest rank's measured seconds, and those that the whole turn took."""
        start = time.monotonic()
        answers = self._jobs[entry.launch].ask(f"time {entry.iterations}", limit)
        return max(float(answer[1]) for answer in answers), time.monotonic() - start

    def _calibrate(self, entry: _Entry, turn: float, limit: float) -> None:
        """Warms up, and finds how many iterations fill a turn."""
        self._time(entry, limit)
        while True:
            seconds, elapsed = self._time(entry, limit)
            # One stall must not pass for a full turn, which would leave all turns too short.
            if turn <= 8 * elapsed:
                seconds, elapsed = min((seconds, elapsed), self._time(entry, limit))
            # Pauses and sleeps are not measured, but fill the turn.
            if entry.iterations >= 8 and elapsed > 4 * turn:
                return
            growth = turn / max(seconds, 1e-9)
            entry.iterations = math.ceil(entry.iterations * min(growth, 8))
            if growth <= 8:
                return

    def _count(self, entry: _Entry, workload: Workload, limit: float) -> None:
        """What more iterations add, so that the work around the loop cancels."""
        job = self._jobs[entry.launch]
        job.ask("time 32", limit)
        # Each instruction takes a signal.
        limit *= 20
        few = 1 if workload.batch > 1 or workload.layout != "none" else 4
        short, long = (job.ask(f"count {n}", limit) for n in (few, 2 * few))
        worker = 1 if workload.kind == "regions" and workload.fresh else 0
        for name, less, more in zip(COUNTS, short[worker][1:], long[worker][1:]):
            entry.cell.counts[name] = (int(more) - int(less)) / (few * _calls(workload))

    def _launch_in_turns(self, workload: Workload, route: str, entries: list[_Entry]) -> None:
        for _ in range(min(self._settings.turns, LONG_TURNS)):
            for entry in self._healthy(entries):
                with self._recording_failure(entry):
                    start = time.monotonic()
                    if workload.kind == "startup":
                        self._start_and_end(entry.launch, route)
                    else:
                        self._nwchem(entry.launch, workload)
                    entry.cell.seconds.append(time.monotonic() - start)

    def _start_and_end(self, launch: Launch, route: str) -> None:
        """Launches a job that makes a window, puts a word and ends."""
        job = self._start(launch)
        try:
            job.ask("prepare " + Workload("").spec(route), self._settings.limit)
            job.ask("time 1", self._settings.limit)
            _finish(job, self._settings.limit)
            job.hang_up()
            job.wait(self._settings.limit)
        finally:
            job.kill()

    def _nwchem(self, launch: Launch, workload: Workload) -> None:
        process = Process(self._settings.isolated)
        try:
            deck = self._settings.nwchem_inputs / (workload.name.split("/")[1] + ".nw")
            process.start(launch, self._settings.wrapper, [str(deck)])
            process.wait(LAUNCH_LIMIT + self._settings.limit)
            energy = re.search(r"Total (?:DFT|CCSD) energy.*\s(-\d+\.\d+)", process.output())
            if energy is None:
                raise Failure("wrong", "it printed no energy")
            if abs(float(energy.group(1)) - ENERGIES[deck.stem]) > 1e-6:
                raise Failure("wrong", f"the energy is {energy.group(1)}, not {ENERGIES[deck.stem]}")
        finally:
            process.kill()


def _calls(workload: Workload) -> int:
    return workload.batch * workload.threads


def _finish(job: Job, limit: float) -> None:
    wrong = [rank for rank, answer in enumerate(job.ask("finish", limit)) if answer != ["ok"]]
    if wrong:
        raise Failure("wrong", f"rank {wrong[0]} holds other data than it should")
