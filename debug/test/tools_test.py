"""Runs wrong and right programs under each debugging tool, and reads what the tool says.

Usage: tools_test.py OSCRUN PROGRAMS [unittest's arguments]
"""

import collections
import json
import os
import pathlib
import re
import subprocess
import sys
import tempfile
import unittest
from typing import Any

OSCRUN, PROGRAMS = sys.argv[1:3]

# Variables, and options of oscrun. A --config that names a route has its way.
ROUTES: list[tuple[dict[str, str], list[str]]] = (
    [({}, [])]
    if {"OSC_TRANSPORT", "OSCRUN_HOSTS"} & set(os.environ)
    else [({"OSC_TRANSPORT": "shm"}, []), ({"OSC_TRANSPORT": "tcp"}, []), ({}, ["--hosts=2"])]
)


def race(first: str, second: str, shared: str, note: str = "") -> tuple[str, int, str]:
    return "race", 2, f"{first} and {second} meet in {shared}, and nothing orders them{note}"


def false(rank: int, text: str) -> tuple[str, int, str]:
    return "false assertion", rank, text


PUT = "Put by rank 0 on bytes [0, 16)"
PUT_GET = race(PUT, "Get by rank 1 on bytes [8, 24)", "[8, 16)")
OWN_PUT_GET = race("Get by rank 0 on bytes [8, 24)", PUT, "[8, 16)")
SUM = "Accumulate of int64 by rank 1 on bytes [8, 16)"
FIRST_SUM = "Accumulate of int64 by rank 0 on bytes [0, 8)"
BUFFER = (
    "the origin buffer ADDRESSES of Put to bytes [0, 16) of rank 2 changed before {} completed it"
)

# By window: the kind of finding, the rank that reports it, and its text.
FINDINGS = {
    "put-put": race(PUT, "Put by rank 1 on bytes [8, 24)", "[8, 16)"),
    "put-get": PUT_GET,
    "put-accumulate": race(PUT, SUM, "[8, 16)"),
    "get-accumulate": race("Get by rank 0 on bytes [8, 24)", SUM, "[8, 16)"),
    "types": race(
        FIRST_SUM,
        "Accumulate of int32 by rank 1 on bytes [0, 4)",
        "[0, 4)",
        "; accumulates are atomic only within one type",
    ),
    "alignment": race(
        FIRST_SUM,
        "Accumulate of int64 by rank 1 on bytes [4, 12)",
        "[4, 8)",
        "; their elements are not aligned alike",
    ),
    "strided": race(
        "Put by rank 0 on some of bytes [0, 104)",
        "Put by rank 1 on some of bytes [24, 152)",
        "[64, 72)",
    ),
    "local-flush": OWN_PUT_GET,
    "barrier": PUT_GET,
    "shared-locks": PUT_GET,
    "lock-all": PUT_GET,
    "early-flag": PUT_GET,
    "wrong-flag": PUT_GET,
    "no-credit": race(PUT, PUT, "[0, 16)"),
    "one-exposure": race(PUT, "Put by rank 1 on bytes [0, 16)", "[0, 16)"),
    "flood": OWN_PUT_GET,
    "buffer": ("changed buffer", 0, BUFFER.format("UnlockAll")),
    "request-buffer": ("changed buffer", 0, BUFFER.format("Wait")),
    "noprecede": false(0, "Fence with NOPRECEDE completes a Put to rank 2"),
    "nosucceed": false(0, "Fence has NOSUCCEED on rank 1 but not on ranks 0, 2, 3"),
    "fence-noput": false(0, "Put writes bytes [0, 16) of rank 2, whose Fence has NOPUT"),
    "post-noput": false(0, "Put writes bytes [0, 16) of rank 2, whose Post has NOPUT"),
    "start-nocheck": false(0, "Start has NOCHECK, but nothing orders the Post of rank 2 before it"),
    "post-nocheck": false(0, "only one of Start and the Post of rank 2 has NOCHECK"),
    "lock-nocheck": false(
        2,
        "the exclusive lock of rank 0 with NOCHECK and the exclusive lock of rank 1 conflict, "
        "and nothing orders them",
    ),
}

# By program: what must be said before each of its gates opens.
HANGS = {
    "lock": ["rank 3, window 'grid': exclusive lock on rank 0, held by rank 1"],
    "readers": ["rank 3, window 'grid': exclusive lock on rank 0, held by ranks 1, 2"],
    "lock-all": ["rank 3, window 'grid': shared lock on rank 0, held by rank 1"],
    "fence": [
        "in Fence: rank 2, window 'grid': fence, not reached by ranks 0, 1, 3",
        "in Fence: rank 0, window 'grid': fence, not reached by ranks 1, 3",
    ],
    "pscw": [
        "in Start: rank 0, window 'grid': post, not called by ranks 1, 3",
        "in Wait: rank 3, window 'grid': complete, not called by rank 0",
    ],
    "notify": [
        "rank 0, window 'grid': notification counter 7, at 0 of 2",
        "rank 0, window 'grid': condition on its own bytes [0, 8)",
    ],
    "barrier": ["AllGather: rank 0: collective call on a group, not reached by all of its ranks"],
}


def start(words: list[str], options: list[str], **variables: str) -> "subprocess.Popen[str]":
    return subprocess.Popen(
        [OSCRUN, "-n", "4", *options, *words],
        env={**os.environ, **variables},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        errors="replace",
    )


def run(words: list[str], options: list[str], **variables: str) -> tuple[int, str]:
    with start([PROGRAMS, *words], options, **variables) as job:
        output = job.communicate()[0]
    return job.returncode, output


class CheckerTest(unittest.TestCase):
    maxDiff = None

    def test_each_mistake_is_reported_and_nothing_else(self) -> None:
        expected = [
            f"osc: {kind}: rank {rank}, window '{window}': {text}"
            for window, (kind, rank, text) in FINDINGS.items()
        ]
        for variables, options in ROUTES:
            with self.subTest(variables=variables, options=options):
                status, output = run(["wrong"], options, OSC_CHECK="1", **variables)
                output = re.sub(r"\[0x\w+, 0x\w+\)", "ADDRESSES", output)
                self.assertCountEqual(re.findall(r"osc: .*, window .*", output), expected)
                self.assertIn("fails OSC_CHECK: found=", output)
                self.assertEqual(status, 66)

    def test_the_mended_programs_pass(self) -> None:
        for variables, options in ROUTES:
            with self.subTest(variables=variables, options=options):
                self.assertEqual(run(["right"], options, OSC_CHECK="1", **variables), (0, ""))

    def test_it_is_off_by_default(self) -> None:
        self.assertEqual(run(["wrong"], []), (0, ""))


class SettingsTest(unittest.TestCase):
    def test_bad_values_are_refused(self) -> None:
        for name, value, cause in [
            ("OSC_CHECK", "yes", "OSC_CHECK is 'yes', but must be 0 or 1"),
            ("OSC_STATS", "2", "OSC_STATS is '2', but must be 0 or 1"),
            ("OSC_HANG_SECONDS", "-1", "OSC_HANG_SECONDS is '-1', but must be a number"),
            ("OSC_HANG_SECONDS", "nan", "OSC_HANG_SECONDS is 'nan', but must be a number"),
            ("OSC_TRACE", "/dev/null/trace", "OSC_TRACE: opening /dev/null/trace/trace.json"),
        ]:
            with self.subTest(name=name):
                status, output = run(["right"], [], **{name: value})
                self.assertIn(cause, output)
                self.assertEqual(status, 1)

    def test_the_ranks_must_agree_on_checking(self) -> None:
        script = 'OSC_CHECK=$((OSCRUN_RANK % 2)) exec "$0" right'
        with start(["sh", "-c", script, PROGRAMS], []) as job:
            self.assertIn("OSC_CHECK is 1 on some ranks and 0 on others", job.communicate()[0])


class HangTest(unittest.TestCase):
    def check(self, name: str, variables: dict[str, str], options: list[str]) -> None:
        with tempfile.TemporaryDirectory() as gates, start(
            [PROGRAMS, "hang", name, gates], options, OSC_HANG_SECONDS="0.05", **variables
        ) as job:
            assert job.stdout is not None
            lines = []
            for gate, expected in enumerate(HANGS[name], start=1):
                # Other ranks wait too, and say so.
                for line in job.stdout:
                    lines.append(line)
                    print(line, end="", flush=True)
                    if line.endswith(expected + "\n"):
                        break
                pathlib.Path(gates, str(gate)).touch()
            lines += job.stdout.readlines()
        self.assertEqual(job.returncode, 0)
        for expected in HANGS[name]:
            self.assertEqual(sum(line.endswith(expected + "\n") for line in lines), 1, lines)

    def test_a_wait_says_once_what_it_waits_for(self) -> None:
        for variables, options in ROUTES:
            for name in HANGS:
                with self.subTest(name=name, variables=variables, options=options):
                    self.check(name, variables, options)


class TraceTest(unittest.TestCase):
    def test_all_ranks_share_one_timeline(self) -> None:
        name = 'a "grid"\\\n\u00e9'
        with tempfile.TemporaryDirectory() as parent:
            directory = pathlib.Path(parent, "new")
            # The second run replaces the first.
            for puts in ["7", "3"]:
                words = ["traffic", name + os.fsdecode(b"\xff"), puts]
                self.assertEqual(run(words, [], OSC_TRACE=str(directory))[0], 0)
            events: list[dict[str, Any]] = json.loads((directory / "trace.json").read_bytes())
        ranks = {e["pid"]: e["args"]["name"] for e in events if e["name"] == "process_name"}
        self.assertCountEqual(ranks.values(), [f"rank {rank}" for rank in range(4)])
        for pid, label in ranks.items():
            right = (int(label.split()[1]) + 1) % 4
            mine = [e for e in events if e["pid"] == pid]
            place: dict[str, object] = {"window": name + "\ufffd", "target": right}
            issued = [("Put", 0, 4)] * 3 + [("Get", 0, 12), ("Accumulate", 16, 12)]
            self.assertEqual(
                [(e["name"], e["args"]) for e in mine if e.get("cat") == "operation"],
                [(call, {**place, "offset": at, "bytes": size}) for call, at, size in issued],
            )
            epochs = collections.Counter((e["name"], e["ph"]) for e in mine if "id2" in e)
            names = ["fence epoch", "exposure epoch", "access epoch", f"lock on rank {right}"]
            self.assertEqual(epochs, {(each, end): 1 for each in names for end in "be"})
        self.assertTrue(any(e["name"] == "waiting" for e in events))
        self.assertEqual(sum(e["name"] == "Barrier" for e in events), 4)

    def test_memory_is_bounded(self) -> None:
        def peak_kib(puts: int) -> int:
            with tempfile.TemporaryDirectory() as directory:
                output = run(["traffic", "w", str(puts)], ["-n", "1"], OSC_TRACE=directory)[1]
                self.assertGreater(os.path.getsize(f"{directory}/trace.json"), 100 * puts)
            return max(map(int, re.findall(r"peak_kib=(\d+)", output)))

        self.assertLess(peak_kib(200_000), peak_kib(10) + 8192)


class StatisticsTest(unittest.TestCase):
    def test_traffic_is_counted_by_peer_and_route(self) -> None:
        words = ["traffic", "w", "5"]
        status, output = run(words, ["--hosts=2"], OSC_STATS="1", OSC_TRANSPORT="shm,tcp")
        counts = (
            "puts=5 put_bytes=20 gets=1 get_bytes=12 "
            "accumulates=1 accumulate_bytes=12 notifications=1"
        )
        self.assertCountEqual(
            re.findall(r"osc: rank \d to .*", output),
            [
                f"osc: rank {rank} to rank {(rank + 1) % 4} by {route}: {counts}"
                for rank, route in enumerate(["load and store", "tcp"] * 2)
            ],
        )
        self.assertRegex(output, r"osc: rank \d waited in Fence: waits=[1-9]\d* seconds=\d+\.\d+")
        self.assertEqual(status, 0)


if __name__ == "__main__":
    unittest.main(argv=sys.argv[:1] + sys.argv[3:])
