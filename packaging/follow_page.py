"""Prints a Bash script that does what a page tells its reader to do.

Usage: follow_page.py PAGE

It writes each block that follows `NAME`: to that file, and runs each `sh` block. What those print
must hold every line of a `text` block that comes after them.
"""

import shlex
import sys
from pathlib import Path

import markdown

PROLOGUE = """set -euo pipefail
printed=$(mktemp)
trap 'status=$?; ((status == 0)) || cat "$printed"; rm "$printed"' EXIT"""


def main() -> None:
    print(PROLOGUE)
    for block in markdown.blocks(Path(sys.argv[1])):
        if block.file_name:
            print(f"printf %s {shlex.quote(block.text)} >{shlex.quote(block.file_name)}")
        elif block.language == "sh":
            print(f"printf %s {shlex.quote(block.text)}")
            print(f'{{\n{block.text}}} >"$printed" 2>&1')
        elif block.language == "text":
            for line in block.text.splitlines():
                complaint = shlex.quote("FAILED: it did not print: " + line)
                print(f'grep -F -- {shlex.quote(line)} "$printed" || {{ echo {complaint}; exit 1; }}')


if __name__ == "__main__":
    main()
