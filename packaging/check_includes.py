"""Checks that each #include comes from its own target or from one in that target's deps.

Usage: tools/bazelw query --output=xml //... | python3 packaging/check_includes.py

Headers under /usr/include hide a missing entry here, which then fails with the registry's modules.
"""

import dataclasses
import fnmatch
import re
import sys
import xml.etree.ElementTree as ET
from collections.abc import Iterator
from pathlib import Path

INCLUDE = re.compile(r'^\s*#\s*include\s*([<"])([^>"]+)[>"]', re.MULTILINE)

# A header's pattern -> the targets that have it. The first pattern that matches counts.
EXTERNAL = {
    "absl/container/btree_*": ["@abseil-cpp//absl/container:btree"],
    "absl/flags/usage_config.h": ["@abseil-cpp//absl/flags:config"],
    "absl/strings/cord.h": ["@abseil-cpp//absl/strings:cord"],
    "absl/strings/str_format.h": ["@abseil-cpp//absl/strings:str_format"],
    "absl/strings/*": ["@abseil-cpp//absl/strings:strings"],
    "absl/time/*": ["@abseil-cpp//absl/time:time"],
    "gmock/*": ["@googletest//:gtest"],
    "gtest/*": ["@googletest//:gtest"],
    "google/protobuf/*": ["@protobuf//:protobuf"],
    "hwloc*": ["@hwloc//:hwloc"],
    "hwy/*": ["@highway//:hwy"],
    "infiniband/*": ["@libibverbs//:libibverbs"],
    "mpi.h": [f"@{mpi}//:{name}" for mpi in ("mpi", "mpich", "openmpi") for name in ("mpi", "headers")],
    "pmix*": ["@pmix//:pmix"],
    "tools/cpp/runfiles/*": ["@bazel_tools//tools/cpp/runfiles:runfiles"],
    "conformance/*.pb.h": ["//conformance:schema"],
}
# A target and a header that its users supply.
SUPPLIED = {("//osc/mpi:mpix", "mpi.h")}


@dataclasses.dataclass(frozen=True)
class Target:
    label: str
    sources: set[str]
    headers: set[str]
    deps: set[str]


def _labels(rule: ET.Element, *attributes: str) -> set[str]:
    return {
        label.attrib["value"] for name in attributes for label in rule.iterfind(f"list[@name='{name}']/label")
    }


def _paths(labels: set[str]) -> set[str]:
    return {label.replace(":", "/").lstrip("/") for label in labels}


def read_targets(query: str) -> list[Target]:
    return [
        Target(
            rule.attrib["name"],
            _paths(_labels(rule, "srcs")),
            _paths(_labels(rule, "hdrs", "textual_hdrs")),
            _labels(rule, "deps", "implementation_deps"),
        )
        for rule in ET.fromstring(query).iterfind("rule")
        if rule.attrib["class"] in ("cc_library", "cc_binary", "cc_test")
    ]


def _providers(header: str, targets: list[Target]) -> list[str]:
    for pattern, labels in EXTERNAL.items():
        if fnmatch.fnmatch(header, pattern):
            return labels
    if header.startswith("absl/"):
        return [f"@abseil-cpp//{Path(header).parent}:{Path(header).stem}"]
    return [target.label for target in targets if header in target.headers]


def problems(targets: list[Target]) -> Iterator[str]:
    for target in targets:
        own = target.sources | target.headers
        # The rest are generated.
        for path in sorted(filter(Path.is_file, map(Path, own))):
            for bracket, header in INCLUDE.findall(path.read_text()):
                providers = _providers(header, targets)
                if header in own or target.deps.intersection(providers) or (target.label, header) in SUPPLIED:
                    continue
                if providers:
                    yield f"{target.label} needs {providers[0]} for {header} in {path}"
                elif bracket == '"':
                    yield f"{target.label} has {path}, which includes {header}, which is in no hdrs"


def main() -> int:
    targets = read_targets(sys.stdin.read())
    found = list(problems(targets)) if targets else ["the query has no C++ target"]
    print(*found, f"{len(targets)} targets, {len(found)} problems", sep="\n")
    return bool(found)


if __name__ == "__main__":
    sys.exit(main())
