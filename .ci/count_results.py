"""Prints how many test cases passed, failed and were skipped, from Bazel's build events.

Usage: count_results.py EVENTS_JSON
"""

import collections
import json
import sys
import urllib.parse
from collections.abc import Iterable
from typing import Any
from xml.etree import ElementTree


def outcome(case: ElementTree.Element) -> str:
    if case.find("failure") is not None or case.find("error") is not None:
        return "failed"
    if case.find("skipped") is not None or case.get("status") == "notrun":
        return "skipped"
    return "passed"


def cases(result: dict[str, Any]) -> list[str]:
    """The outcomes in one test's XML report; none if it left no readable one."""
    for output in result.get("testActionOutput", []):
        if output["name"] == "test.xml":
            path = urllib.parse.unquote(urllib.parse.urlparse(output["uri"]).path)
            try:
                return [outcome(case) for case in ElementTree.parse(path).iter("testcase")]
            except (OSError, ElementTree.ParseError):
                break
    return []


def count(events: Iterable[dict[str, Any]]) -> collections.Counter[str]:
    tests = set()
    incompatible = set()
    outcomes: dict[str, list[str]] = collections.defaultdict(list)
    for event in events:
        ((kind, identity),) = event["id"].items()
        label = identity.get("label")
        if "testSize" in event.get("configured", {}):
            tests.add(label)
        elif event.get("aborted", {}).get("reason") == "SKIPPED":
            incompatible.add(label)
        elif kind == "testResult" and "testResult" in event:
            found = cases(event["testResult"])
            # A crash, a timeout or another rank can fail a test whose report shows no failure.
            if event["testResult"].get("status") != "PASSED" and "failed" not in found:
                found.append("failed")
            outcomes[label] += found or ["skipped"]
        elif kind == "targetCompleted" and label in tests:
            if not event.get("completed", {}).get("success"):
                outcomes[label].append("failed")
    totals = collections.Counter(each for found in outcomes.values() for each in found)
    totals["skipped"] += len(tests & incompatible)
    return totals


if __name__ == "__main__":
    with open(sys.argv[1], encoding="utf-8") as lines:
        counted = count(json.loads(line) for line in lines)
    print(counted["passed"], counted["failed"], counted["skipped"])
