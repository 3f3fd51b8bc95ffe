"""The results as Markdown tables, aligned so that they also read well in a terminal."""

import collections
import re

from results import COUNTS, OURS, Results, Row
from workloads import ROUTES

LOSS = 0.95


def duration(seconds: float) -> str:
    rounded = float(f"{seconds:.3g}")
    for unit, suffix in ((1.0, "s"), (1e-3, "ms"), (1e-6, "µs")):
        if rounded >= unit:
            return f"{rounded / unit:.3g} {suffix}"
    return f"{rounded / 1e-9:.3g} ns"


def _table(header: list[str], rows: list[list[str]]) -> str:
    lines = [[re.sub(r"([|<\\`*\[])", r"\\\1", text) for text in row] for row in [header, *rows]]
    widths = [max(len(line[i]) for line in lines) for i in range(len(header))]
    lines.insert(1, ["-" * width for width in widths])
    return "".join(
        "| " + " | ".join(text.ljust(width) for text, width in zip(line, widths)) + " |\n"
        for line in lines
    )


def _ratio(ratio: float | None) -> str:
    return "" if ratio is None else f"{ratio:.2f}" if ratio < 100 else f"{ratio:.0f}"


def _cell(row: Row, contender: str) -> str:
    if time := row.time(contender):
        return duration(time)
    return row.cells[contender].verdict if contender in row.cells else ""


def _route_table(results: Results, route: str, every_peer: bool) -> str:
    ours = results.named(*OURS)
    others = results.named("bare", "peer") if every_peer else results.named("bare")
    rows = []
    for row in results.rows:
        if row.route == route:
            best = results.best_peer(row)
            speedup = _ratio(results.headline(row))
            rows.append(
                [row.workload, speedup if row.scored or not speedup else f"({speedup})"]
                + [_cell(row, name) for name in ours + others]
                + ([duration(best[0]), best[1]] if best else ["", ""])
            )
    header = ["Workload", "Speedup", *ours, *others, "Best peer", "Which"]
    return f"### {ROUTES[route]}\n\n{_table(header, rows)}" if rows else ""


def _means(results: Results) -> str:
    rows = []
    for name in results.named(*OURS):
        means = [
            (results.mean(route, name), len(results.speedups(route, name))) for route in ROUTES
        ]
        rows.append([name] + [f"{mean:.2f}x of {count}" if mean else "" for mean, count in means])
    if not any(any(row[1:]) for row in rows):
        return ""
    return "### Geometric mean of the speedups over the best peer\n\n" + _table(
        ["Interface", *ROUTES.values()], rows
    )


def _losses(results: Results) -> str:
    rows = [
        [ROUTES[row.route], row.workload, _ratio(ratio)]
        for row in sorted(results.rows, key=lambda row: (row.route, results.headline(row) or 0))
        if row.scored and (ratio := results.headline(row)) and ratio < LOSS
    ]
    return (
        f"### Speedups below {LOSS}\n\n{_table(['Route', 'Workload', 'Speedup'], rows)}"
        if rows
        else ""
    )


def _failures(results: Results) -> str:
    groups = collections.defaultdict(list)
    for row, name, cell in results.failures(*OURS, "bare", "peer"):
        groups[name, ROUTES[row.route], cell.verdict].append(row.workload)
    rows = [[*key, ", ".join(workloads)] for key, workloads in sorted(groups.items())]
    header = ["Contender", "Route", "Verdict", "Workloads"]
    return f"### Runs that do not count\n\n{_table(header, rows)}" if rows else ""


def _counts(results: Results) -> str:
    rows = [
        [row.workload, row.route, name] + [f"{cell.counts[count]:.6g}" for count in COUNTS]
        for row in results.rows
        for name, cell in row.cells.items()
        if cell.counts
    ]
    return _table(["Workload", "Route", "Contender", *COUNTS], rows) if rows else ""


def render(results: Results, every_peer: bool) -> str:
    """Speedup is the best peer's time over that of the first of osc's columns."""
    if counts := _counts(results):
        parts = [counts]
    else:
        parts = [_route_table(results, route, every_peer) for route in ROUTES]
    parts += [_failures(results), _losses(results), _means(results)]
    return "\n".join(part for part in parts if part)
