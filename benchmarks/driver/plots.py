"""The results as SVG plots."""

import math
import re
import xml.etree.ElementTree as ET
from pathlib import Path

from report import duration
from results import OURS, Results
from workloads import ROUTES

BLUE, ORANGE, GREEN, GREY, GRID = "#0072b2", "#d55e00", "#009e73", "#555555", "#dddddd"
LEFT, PANEL, GAP = 180, 230, 45


class _Figure:
    """One panel for each route, side by side."""

    def __init__(self, title: str, height: int) -> None:
        width = LEFT + len(ROUTES) * (PANEL + GAP)
        self._root = ET.Element("svg", xmlns="http://www.w3.org/2000/svg")
        self._root.attrib |= {"viewBox": f"0 0 {width} {height}", "width": str(width)}
        self._root.attrib |= {"font-family": "sans-serif", "font-size": "11"}
        self.add("rect", width=width, height=height, fill="white")
        self.add("text", x=10, y=20, font_size=14).text = title

    def add(self, tag: str, **attributes: str | float) -> ET.Element:
        texts = {
            k.replace("_", "-"): v if isinstance(v, str) else f"{v:.5g}"
            for k, v in attributes.items()
        }
        return ET.SubElement(self._root, tag, texts)

    def text(
        self, x: float, y: float, text: str, anchor: str = "middle", colour: str = "black"
    ) -> None:
        self.add("text", x=x, y=y, text_anchor=anchor, fill=colour).text = text

    def line(self, points: list[tuple[float, float]], colour: str, width: float = 1) -> None:
        path = " ".join(f"{x:.1f},{y:.1f}" for x, y in points)
        self.add("polyline", points=path, stroke=colour, stroke_width=width, fill="none")

    def save(self, path: Path) -> None:
        ET.indent(self._root, space="")
        path.write_text(ET.tostring(self._root, encoding="unicode") + "\n", encoding="utf-8")


def _along(value: float, low: float, high: float) -> float:
    """Where a value lies on a logarithmic axis, from 0 to 1."""
    return min(max(math.log(value / low) / math.log(high / low), 0), 1)


def _speedups(results: Results, contender: str) -> _Figure:
    names = list(dict.fromkeys(row.workload for row in results.rows if row.scored))
    top, pitch = 70, 13
    bottom = top + pitch * len(names)
    figure = _Figure(f"Speedup of {contender} over the best peer of each workload", bottom + 10)
    for index, name in enumerate(names):
        figure.text(LEFT - 12, top + pitch * index + 10, name, "end")
    for column, (route, label) in enumerate(ROUTES.items()):
        left = LEFT + column * (PANEL + GAP)
        mean = results.mean(route, contender)
        figure.text(left + PANEL / 2, 45, f"{label}: {mean:.2f}x" if mean else label)
        for tick in (0.25, 1, 4, 16, 64):
            x = left + PANEL * _along(tick, 0.25, 64)
            figure.line([(x, top), (x, bottom)], GREY if tick == 1 else GRID)
            figure.text(x, top - 5, f"{tick:g}x")
        for ratio, name in results.speedups(route, contender):
            ends = sorted(left + PANEL * _along(each, 0.25, 64) for each in (1, ratio))
            y = top + pitch * names.index(name)
            colour = BLUE if ratio >= 1 else ORANGE
            figure.add(
                "rect", x=ends[0], y=y + 2, width=ends[1] - ends[0], height=pitch - 4, fill=colour
            )
            figure.text(
                ends[1] + 3, y + 10, f"{ratio:.2f}" if ratio < 10 else f"{ratio:.0f}", "start", GREY
            )
    return figure


def _bytes(workload: str, call: str) -> int | None:
    match = re.fullmatch(call + r"/(\d+)([KM]?)", workload)
    return int(match[1]) << {"": 0, "K": 10, "M": 20}[match[2]] if match else None


def _sizes(results: Results, contender: str) -> _Figure:
    calls, height, pitch = ("put", "get", "sum"), 170, 215
    figure = _Figure("Time of a flushed call, by size", 50 + pitch * len(calls))
    colours = {contender: BLUE, "best peer": ORANGE, "bare": GREEN}
    for index, (name, colour) in enumerate(colours.items()):
        figure.text(10, 70 + 16 * index, name, "start", colour)
    for line, call in enumerate(calls):
        bottom = 55 + pitch * line + height
        for column, (route, label) in enumerate(ROUTES.items()):
            left = LEFT + column * (PANEL + GAP)
            figure.text(left + PANEL / 2, bottom - height - 8, f"{call}: {label}")
            for time in (1e-9, 1e-7, 1e-5, 1e-3, 1e-1):
                y = bottom - height * _along(time, 1e-9, 1e-1)
                figure.line([(left, y), (left + PANEL, y)], GRID)
                if column == 0:
                    figure.text(left - 5, y + 4, duration(time), "end")
            for tick, text in (
                (8, "8 B"),
                (1 << 10, "1 KiB"),
                (1 << 20, "1 MiB"),
                (1 << 26, "64 MiB"),
            ):
                figure.text(
                    left + PANEL * _along(tick, 8, 1 << 26),
                    bottom + 14,
                    text,
                    "end" if tick > 1 << 20 else "middle",
                )
            for name, colour in colours.items():
                points = []
                for row in results.rows:
                    best = results.best_peer(row)
                    seconds = row.time(best[1] if best and name == "best peer" else name)
                    if row.route == route and seconds and (size := _bytes(row.workload, call)):
                        x = left + PANEL * _along(size, 8, 1 << 26)
                        points.append((x, bottom - height * _along(seconds, 1e-9, 1e-1)))
                figure.line(points, colour, 1.5)
    return figure


def save(results: Results, directory: Path) -> None:
    for contender in results.named(*OURS)[:1]:
        _speedups(results, contender).save(directory / "speedups.svg")
        _sizes(results, contender).save(directory / "sizes.svg")
