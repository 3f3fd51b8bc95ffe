"""Times osc, each installed MPI and bare code on the same workloads, in turns."""

import argparse
import os
import platform
import re
import shlex
import signal
import sys
import time
from pathlib import Path

import contenders
import plots
import report
import results
import workloads
from job import can_isolate
from measure import Arena, Settings

# `bazel run` starts here, among the programs that it has built.
ROOT = Path.cwd()


def _users_path(text: str) -> Path:
    return Path(os.environ.get("BUILD_WORKING_DIRECTORY", ".")).absolute() / Path(text).expanduser()


def _pattern(text: str) -> re.Pattern[str]:
    try:
        return re.compile(text)
    except re.error as error:
        raise argparse.ArgumentTypeError(
            f"'{text}' is not a regular expression: {error}"
        ) from error


def _positive(text: str) -> float:
    if not 0 < float(text) < 1e6:
        raise argparse.ArgumentTypeError(f"{text} is not between 0 and a million")
    return float(text)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="osc_bench", description=__doc__)
    add = parser.add_argument
    add(
        "--version",
        action="version",
        version="osc_bench " + os.environ.get("BENCH_VERSION", "unversioned"),
    )
    add("--list", action="store_true", help="print the chosen workloads and contenders, and stop")
    add("--workload", type=_pattern, metavar="REGEX", help="only workloads whose name has a match")
    add(
        "--custom",
        action="append",
        default=[],
        metavar="FIELDS",
        help="a workload of your own, such as 'call=get count=300'; may be repeated",
    )
    add(
        "--transport",
        type=_pattern,
        default="",
        metavar="REGEX",
        help="only these routes: allocated, own, tcp; shm is the first two",
    )
    add(
        "--contender",
        type=_pattern,
        default="",
        metavar="REGEX",
        help="only contenders whose name or role has a match",
    )
    add(
        "--mpi",
        action="append",
        default=[],
        metavar="MPICC",
        help="also build for the MPI behind this wrapper; may be repeated",
    )
    add(
        "--no-build",
        action="store_true",
        help="for --mpi, use what an earlier run built in the output directory",
    )
    add(
        "--output",
        type=_users_path,
        metavar="DIR",
        help="write results.json, table.md and SVG plots here",
    )
    add(
        "--show",
        type=_users_path,
        metavar="JSON",
        help="report an earlier run's results instead of measuring",
    )
    add("--brief", action="store_true", help="give only the best peer a column")
    add(
        "--turns",
        type=int,
        choices=range(1, 1000),
        default=5,
        metavar="N",
        help="turns that each contender takes (5)",
    )
    add("--turn-ms", type=_positive, default=5, metavar="MS", help="the length of a turn (5)")
    add(
        "--limit",
        type=_positive,
        default=3,
        metavar="SECONDS",
        help="a contender that is silent for this long has hung (3)",
    )
    add(
        "--counts",
        action="store_true",
        help="count the origin's instructions, system calls, allocations and messages",
    )
    add(
        "--wrap",
        type=shlex.split,
        default=[],
        metavar="COMMAND",
        help="run each rank under this, such as a profiler",
    )
    add(
        "--no-isolation",
        action="store_true",
        help="do not give each job namespaces and a loopback of its own",
    )
    return parser


def _machine() -> str:
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    return f"{len(os.sched_getaffinity(0))} CPUs, {model[1] if model else platform.machine()}"


def _wants(options: argparse.Namespace, name: str, role: str) -> bool:
    return bool(options.contender.search(name) or options.contender.search(role))


def _wants_route(options: argparse.Namespace, route: str) -> bool:
    return any(
        options.transport.search(name) for name in (route, "tcp" if route == "tcp" else "shm")
    )


def _choose_rows(options: argparse.Namespace) -> list[tuple[workloads.Workload, str]]:
    chosen = [workloads.parse(text) for text in options.custom]
    if options.workload or not chosen:
        chosen += [w for w in workloads.table() if re.search(options.workload or "", w.name)]
    if options.counts:
        chosen = [w for w in chosen if w.kind not in ("startup", "nwchem", "idle")]
    rows = [
        (workload, route)
        for workload in chosen
        for route in workload.routes()
        if _wants_route(options, route)
    ]
    if not rows:
        raise ValueError("no workload matches on those routes; --list prints them all")
    return rows


def _choose_contenders(options: argparse.Namespace) -> list[contenders.Contender]:
    if options.mpi and not options.output:
        raise ValueError("--mpi needs --output, for the programs that it builds")
    wrappers = [str(_users_path(mpicc)) if "/" in mpicc else mpicc for mpicc in options.mpi]
    mpis = [
        contenders.other_mpi(w, options.output / "programs", not options.no_build) for w in wrappers
    ]
    everyone = contenders.everyone(ROOT, mpis + contenders.installed_mpis(ROOT))
    unique = {each.name: each for each in everyone}.values()
    chosen = [each for each in unique if _wants(options, each.name, each.role)]
    if not chosen:
        raise ValueError("no contender matches; there are: " + ", ".join(c.name for c in unique))
    return chosen


def _mark_early_flushes(
    measured: results.Results, row: results.Row, workload: workloads.Workload
) -> None:
    """MPICH over OFI returns from a put's flush before the target can have answered."""
    round_trip = row.time("bare")
    small_put = workload.call == "put" and workload.bytes() <= 16384 and not workload.computes
    if row.route != "tcp" or not round_trip or not small_put:
        return
    for peer in measured.named("peer"):
        if peer.endswith("-ofi") and (seconds := row.time(peer)) and seconds < round_trip:
            row.cells[peer].verdict = "early"


def _measure(options: argparse.Namespace) -> tuple[results.Results | None, bool]:
    """Returns what was measured, and whether the run was interrupted."""
    rows, chosen = _choose_rows(options), _choose_contenders(options)
    if options.list:
        print("Workloads:", *dict.fromkeys(workload.name for workload, _ in rows), sep="\n  ")
        print("Contenders:", *(f"{each.name} ({each.role})" for each in chosen), sep="\n  ")
        return None, False
    if not options.no_isolation and not can_isolate():
        raise ValueError(
            "unshare cannot make namespaces here; --no-isolation runs on the host's network"
        )
    command = shlex.join(["osc_bench", *sys.argv[1:]])
    measured = results.Results(command, _machine(), {each.name: each.role for each in chosen})
    arena = Arena(
        Settings(
            turns=options.turns,
            turn_seconds=options.turn_ms / 1000,
            limit=options.limit,
            counts=options.counts,
            isolated=not options.no_isolation,
            wrapper=options.wrap,
            nwchem_inputs=Path(__file__).absolute().parents[2] / "osc/mpi/test/applications",
        )
    )
    start = time.monotonic()
    try:
        for workload, route in rows:
            progress = f"[{len(measured.rows) + 1}/{len(rows)}, {time.monotonic() - start:.0f} s]"
            print(progress, workload.name, route, file=sys.stderr)
            cells = arena.measure(workload, route, chosen)
            measured.rows.append(results.Row(workload.name, route, workload.scored(), cells))
            _mark_early_flushes(measured, measured.rows[-1], workload)
            for name, cell in cells.items():
                if cell.detail:
                    print(f"  {name} {cell.verdict}: {cell.detail}", file=sys.stderr)
    except KeyboardInterrupt:
        print("osc_bench: interrupted; the report holds what was finished", file=sys.stderr)
        return measured, True
    finally:
        arena.close()
    return measured, False


def _show(options: argparse.Namespace) -> results.Results:
    stored = results.load(options.show)
    stored.roles = {
        name: role for name, role in stored.roles.items() if _wants(options, name, role)
    }
    stored.rows = [
        row
        for row in stored.rows
        if re.search(options.workload or "", row.workload) and _wants_route(options, row.route)
    ]
    for row in stored.rows:
        row.cells = {name: cell for name, cell in row.cells.items() if name in stored.roles}
    return stored


def main() -> int:
    parser = _parser()
    options = parser.parse_args()
    # Jobs are in process groups of their own, so they must be ended on the way out.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        if options.output:
            options.output.mkdir(parents=True, exist_ok=True)
        measured, interrupted = (_show(options), False) if options.show else _measure(options)
        if measured is None:
            return 0
        table = report.render(measured, every_peer=not options.brief)
        print(table, end="")
        if options.output:
            # What is shown may be a part of that very file.
            if not options.show:
                measured.save(options.output / "results.json")
            (options.output / "table.md").write_text(table, encoding="utf-8")
            plots.save(measured, options.output)
    except (ValueError, OSError, contenders.SetupError) as error:
        parser.exit(2, f"osc_bench: {error}\n")
    if interrupted:
        return 128 + signal.SIGINT
    # A peer's failure is a finding; one of osc's is an error.
    return 1 if measured.failures(*results.OURS, "bare") else 0


if __name__ == "__main__":
    sys.exit(main())
