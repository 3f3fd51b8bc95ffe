"""Writes compile_commands.json for clang-tidy and clangd, and prints the sources in it.

Usage: python3 tools/compile_commands.py DIRECTORY [TARGET_PATTERN...]

Build the targets first, so that generated headers exist.
"""

import json
import pathlib
import re
import subprocess
import sys

ROOT = pathlib.Path(__file__).resolve().parent.parent
GCC_ONLY = {"-fno-canonical-system-headers"}
# Warnings are the build's business, and Clang's differ from GCC's.
CLANG_EXTRA = ["-w", "-fno-caret-diagnostics"]


def bazel(*arguments: str) -> str:
    command = [str(ROOT / "tools/bazelw"), *arguments]
    return subprocess.run(command, cwd=ROOT, check=True, stdout=subprocess.PIPE, text=True).stdout


def compile_commands(patterns: list[str]) -> dict[str, dict[str, object]]:
    info = dict(line.split(": ") for line in bazel("info", "output_base", "execution_root").splitlines())
    homes = {"external": info["output_base"], "bazel-out": info["execution_root"]}

    def absolute(argument: str) -> str:
        return re.sub(
            r"^(-I|-iquote|-isystem)?(external|bazel-out)/",
            lambda match: f"{match[1] or ''}{homes[match[2]]}/{match[2]}/",
            argument,
        )

    query = f'mnemonic("CppCompile", set({" ".join(patterns)}))'
    graph = json.loads(bazel("aquery", "--output=jsonproto", "--include_artifacts=false", query))
    commands: dict[str, dict[str, object]] = {}
    for action in graph.get("actions", []):
        arguments = [argument for argument in action["arguments"] if argument not in GCC_ONLY]
        source = arguments[arguments.index("-c") + 1]
        if source.split("/")[0] not in homes:
            commands[source] = {
                "directory": str(ROOT),
                "file": source,
                "arguments": [absolute(argument) for argument in arguments] + CLANG_EXTRA,
            }
    return commands


if __name__ == "__main__":
    if len(sys.argv) < 2 or sys.argv[1].startswith("-"):
        sys.exit(__doc__)
    found = compile_commands(sys.argv[2:] or ["//..."])
    pathlib.Path(sys.argv[1], "compile_commands.json").write_text(json.dumps(list(found.values())))
    print(*sorted(found), sep="\n")
