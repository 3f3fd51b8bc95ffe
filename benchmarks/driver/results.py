"""What a run measured, and the ratios that follow from it."""

import dataclasses
import json
import statistics
from pathlib import Path

COUNTS = ("instructions", "system_calls", "allocations", "messages")
OURS = ("drop-in", "typed", "untyped")


@dataclasses.dataclass
class Cell:
    # ok, hung, crashed or wrong; or early, if a flush returned before the data could have arrived.
    verdict: str = "ok"
    detail: str = ""
    # For one call, in each turn.
    seconds: list[float] = dataclasses.field(default_factory=list)
    counts: dict[str, float] = dataclasses.field(default_factory=dict)

    def median(self) -> float | None:
        return statistics.median(self.seconds) if self.verdict == "ok" and self.seconds else None


@dataclasses.dataclass
class Row:
    workload: str
    route: str
    # Whether it counts towards the means.
    scored: bool
    cells: dict[str, Cell]

    def time(self, contender: str) -> float | None:
        return self.cells[contender].median() if contender in self.cells else None


@dataclasses.dataclass
class Results:
    command: str
    machine: str
    # Each contender's role: drop-in, typed, untyped, bare or peer.
    roles: dict[str, str]
    rows: list[Row] = dataclasses.field(default_factory=list)

    def named(self, *roles: str) -> list[str]:
        return [name for name, role in self.roles.items() if role in roles]

    def best_peer(self, row: Row) -> tuple[float, str] | None:
        times = [(time, peer) for peer in self.named("peer") if (time := row.time(peer))]
        return min(times, default=None)

    def speedup(self, row: Row, contender: str) -> float | None:
        best, time = self.best_peer(row), row.time(contender)
        return best[0] / time if best and time else None

    def headline(self, row: Row) -> float | None:
        """The speedup of the first of osc's contenders that ran the workload."""
        ran = [name for name in self.named(*OURS) if name in row.cells]
        return self.speedup(row, ran[0]) if ran else None

    def speedups(self, route: str, contender: str) -> list[tuple[float, str]]:
        """Of the scored workloads, worst first."""
        rows = [row for row in self.rows if row.route == route and row.scored]
        return sorted((s, row.workload) for row in rows if (s := self.speedup(row, contender)))

    def mean(self, route: str, contender: str) -> float | None:
        ratios = [ratio for ratio, _ in self.speedups(route, contender)]
        return statistics.geometric_mean(ratios) if ratios else None

    def failures(self, *roles: str) -> list[tuple[Row, str, Cell]]:
        cells = [(row, name, cell) for row in self.rows for name, cell in row.cells.items()]
        return [each for each in cells if each[2].verdict != "ok" and self.roles[each[1]] in roles]

    def save(self, path: Path) -> None:
        path.write_text(json.dumps(dataclasses.asdict(self)) + "\n", encoding="utf-8")


def load(path: Path) -> Results:
    try:
        stored = json.loads(path.read_text(encoding="utf-8"))
        rows = [
            Row(**(row | {"cells": {name: Cell(**cell) for name, cell in row["cells"].items()}}))
            for row in stored["rows"]
        ]
        return Results(**(stored | {"rows": rows}))
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise ValueError(f"{path} does not hold osc_bench's results: {error}") from error
