"""Prints one C++ file that holds every C and C++ block of some pages, for the compiler to check.

Usage: extract_cpp.py PAGE...

A block with an #include is a whole file. Any other is the body of a function, whose parameters
below are the names that it may use.
"""

import re
import sys
from pathlib import Path

import markdown

INCLUDE = re.compile(r"^#include .*$", re.MULTILINE)
CPP_FRAGMENT = """absl::Status Fragment(
    osc::World& world, osc::Window<int64_t>& window, osc::LockEpoch<int64_t>& epoch, int rank,
    int consumer, size_t index, size_t kData, size_t kFlag, uint64_t step,
    std::span<const int64_t> values, std::span<const int64_t> block, std::span<int64_t> copy) {{ {{
{}}} return absl::OkStatus(); }}
"""
C_FRAGMENT = "void Fragment(MPI_Win win, int rank, const double* row, int n) {{\n{}}}"
FRAGMENTS = {"cpp": CPP_FRAGMENT, "c": C_FRAGMENT}


def main() -> None:
    includes = ['#include "osc/mpi/mpix.h"', '#include "osc/osc.h"']
    bodies: list[str] = []
    for page in map(Path, sys.argv[1:]):
        for block in markdown.blocks(page):
            if block.language not in FRAGMENTS:
                continue
            own_includes = INCLUDE.findall(block.text)
            includes += own_includes
            code = f'#line {block.line} "{page}"\n{INCLUDE.sub("", block.text)}'
            if not own_includes:
                code = FRAGMENTS[block.language].format(code)
            bodies.append(f"namespace block{len(bodies)} {{\n{code}}}")
    if not bodies:
        sys.exit("the pages have no C++ block")
    print(*includes, *bodies, sep="\n")


if __name__ == "__main__":
    main()
