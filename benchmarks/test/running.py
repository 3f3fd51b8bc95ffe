"""Runs osc_bench as a user does."""

import subprocess
import sys
import tempfile
from pathlib import Path

import results
from job import can_isolate


def run(*arguments: str) -> subprocess.CompletedProcess[str]:
    command = [sys.executable, "-B", "benchmarks/driver/main.py", *arguments]
    # Bazel's sandbox then gives the test a loopback of its own.
    command += [] if can_isolate() else ["--no-isolation"]
    return subprocess.run(command, capture_output=True, text=True, check=False)


def measure(*arguments: str) -> results.Results:
    """As briefly as it can, and with patience for a loaded machine. Raises if osc fails."""
    with tempfile.TemporaryDirectory() as output:
        brief = ["--turns=1", "--turn-ms=0.001", "--limit=120", "--output", output]
        ran = run(*brief, *arguments)
        if ran.returncode != 0:
            raise AssertionError(ran.stdout + ran.stderr)
        return results.load(Path(output) / "results.json")
