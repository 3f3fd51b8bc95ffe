"""Runs a job under oscrun, and finds out whether it hung or left anything behind."""

import argparse
import contextlib
import dataclasses
import os
import pathlib
import shlex
import signal
import subprocess
import tempfile

# OSC_TRANSPORT and the number of pretend hosts.
ROUTES = {"shm": ("shm", 1), "tcp": ("tcp", 1), "mixed": ("shm,tcp", 2), "verbs": ("verbs", 1)}


@dataclasses.dataclass(frozen=True)
class Outcome:
    command: str
    status: int
    output: str
    # Empty unless the job hung, or left a process or a file.
    problem: str


def absolute(path: str) -> str:
    """Jobs run in directories of their own."""
    return os.path.abspath(path)


def make_parser(description: str | None) -> argparse.ArgumentParser:
    """The options that all drivers share."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("oscrun", type=absolute)
    parser.add_argument("job", type=absolute, help="the ranks' program")
    parser.add_argument("--routes", type=_routes, default=["shm", "tcp", "mixed"],
                        help=f"comma-separated, among {', '.join(ROUTES)}; all but verbs by default")
    parser.add_argument("--seed", type=int, default=1, help="the first seed")
    parser.add_argument("--timeout", type=float, default=120, help="seconds until a job has hung")
    parser.add_argument("--version", action="store_true", help="prints oscrun's version")
    return parser


def parse(parser: argparse.ArgumentParser) -> argparse.Namespace:
    options = parser.parse_args()
    if options.version:
        os.execv(options.oscrun, [options.oscrun, "--version"])
    return options


def _routes(text: str) -> list[str]:
    for name in text.split(","):
        if name not in ROUTES:
            raise argparse.ArgumentTypeError(f"'{name}' is not among {', '.join(ROUTES)}")
    return text.split(",")


def oscrun_command(oscrun: str, routes: str, ranks: int) -> list[str]:
    transports, hosts = ROUTES[routes]
    return ["env", f"OSC_TRANSPORT={transports}", oscrun, f"--ranks={ranks}", f"--hosts={hosts}"]


def run(command: list[str], timeout: float) -> Outcome:
    with tempfile.TemporaryDirectory() as scratch, tempfile.TemporaryFile("w+") as log:
        # Loading hwloc's plugins would be most of a short job's time.
        env = {**os.environ, "TMPDIR": scratch, "HWLOC_PLUGINS_PATH": scratch}
        job = subprocess.Popen(command, cwd=scratch, env=env,
                               stdin=subprocess.DEVNULL, stdout=log, stderr=log,
                               process_group=0)
        problem = ""
        try:
            job.wait(timeout)
        except subprocess.TimeoutExpired:
            problem = f"it hung for {timeout} s"
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(job.pid, signal.SIGKILL)
                problem = problem or "it left a process"
        status = job.wait()
        if left := [path.name for path in pathlib.Path(scratch).iterdir()]:
            problem = problem or f"it left the files {left}"
        log.seek(0)
        return Outcome(shlex.join(command), status, log.read(), problem)
