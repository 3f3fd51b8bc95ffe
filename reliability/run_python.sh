#!/bin/bash
# Runs a driver, with the repository's root as the place to import from.
PYTHONPATH=$PWD PYTHONDONTWRITEBYTECODE=1 exec python3 "$@"
