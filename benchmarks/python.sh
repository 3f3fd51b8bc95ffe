#!/bin/sh
# Runs a script of the driver from Bazel's runfiles, leaving no bytecode among the sources.
PYTHONPATH=benchmarks/driver exec python3 -B "$@"
