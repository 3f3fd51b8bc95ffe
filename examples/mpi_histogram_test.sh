#!/bin/bash
# Usage: mpi_histogram_test.sh LIBRARY PROGRAM
set -euo pipefail
library=$1 mpiexec=mpiexec.openmpi
# shellcheck source=osc/mpi/test/launch.sh
source osc/mpi/test/launch.sh

run_on_osc 3 "$2" || fail "the job failed"
expect '^0 of 48 bins are wrong'
expect '^osc: rank 2 served windows=1 .*accumulates=10000 '
