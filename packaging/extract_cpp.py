"""Prints one C++ file that holds every `cpp` block of some pages, for the compiler to check.

Usage: extract_cpp.py PAGE...

A block with an #include is a whole file. Any other is the body of a function that returns a status
and is given the variables in FRAGMENT.
"""

import re
import sys
from pathlib import Path

import markdown

INCLUDE = re.compile(r"^#include .*$", re.MULTILINE)
FRAGMENT = """absl::Status Fragment(osc::World& world, osc::Window<double>& window,
                      osc::LockEpoch<double>& epoch, int rank) {{ {{
{}}} return absl::OkStatus(); }}
"""


def main() -> None:
    includes = ['#include "osc/osc.h"']
    bodies: list[str] = []
    for page in map(Path, sys.argv[1:]):
        for block in markdown.blocks(page):
            if block.language not in ("cpp", "c++", "cc"):
                continue
            own_includes = INCLUDE.findall(block.text)
            includes += own_includes
            code = f'#line {block.line} "{page}"\n{INCLUDE.sub("", block.text)}'
            bodies.append(f"namespace block{len(bodies)} {{\n{code if own_includes else FRAGMENT.format(code)}}}")
    if not bodies:
        sys.exit("the pages have no C++ block")
    print(*includes, *bodies, sep="\n")


if __name__ == "__main__":
    main()
