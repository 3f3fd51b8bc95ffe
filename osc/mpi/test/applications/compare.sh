#!/bin/bash
# Runs one of Debian's programs with and without the drop-in, and compares the results.
# Usage: compare.sh LIBRARY nwchem|coarrays|mpi4py|netpipe
set -euo pipefail
library=$1 mpiexec=mpiexec.openmpi
# shellcheck source=osc/mpi/test/launch.sh
source osc/mpi/test/launch.sh
inputs=$PWD/osc/mpi/test/applications
cd "$TEST_TMPDIR"
export OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 OMPI_MCA_mpi_yield_when_idle=1
# Open MPI 4.1.4's default component crashes on compare-and-swap in an allocated window.
export OMPI_MCA_osc=sm,pt2pt

# Usage: compare EXTRACT RANKS COMMAND... EXTRACT is a function that prints a run's result.
compare() {
  run_reference "$@"
  match_on_osc "$@"
}

run_reference() {
  run_alone "${@:2}" || fail "without osc: $*"
  expected=$($1) || fail "no result without osc: $*"
}

match_on_osc() {
  local extract=$1 actual route
  shift
  for route in shm tcp; do
    run_on_osc "$1" "OSC_TRANSPORT=$route" "${@:2}" || fail "on $route: $*"
    actual=$($extract) || fail "no result on $route: $*"
    [[ $actual == "$expected" ]] || fail "on $route: '$actual' is not '$expected'"
    expect '^osc: rank 0 served windows=[1-9].* (puts|gets|accumulates)=[1-9]'
    echo "$* on $route: $actual"
    grep '^osc: rank 0' "$output.err"
  done
}

result() { grep '^result' "$output"; }

# To a millionth of a hartree, since the order of sums differs from run to run.
energy() { grep -E 'Total (DFT|CCSD) energy' "$output" | awk '{printf "%.6f\n", $NF}'; }

verdicts() { grep -o 'Integrity check [a-z]*' "$output.err" | uniq -c | grep .; }

case $2 in
nwchem)
  for ranks in 2 4; do
    for input in water_dft.nw water_ccsd.nw; do
      compare energy "$ranks" nwchem.openmpi "$inputs/$input"
    done
  done
  ;;
coarrays)
  mpifort.openmpi -fcoarray=lib -o coarrays "$inputs/coarrays.f90" -lcaf_openmpi
  for ranks in 2 4; do compare result "$ranks" ./coarrays; done
  ;;
mpi4py)
  # Open MPI's pt2pt refuses the default level.
  export MPI4PY_RC_THREAD_LEVEL=single
  compare result 3 /usr/bin/python3 "$inputs/windows.py"
  ;;
netpipe)
  # Open MPI refuses NPopenmpi2's null info, so the two-sided NPopenmpi is the reference.
  run_reference verdicts 2 NPopenmpi -i -n 5 -u 1048576
  match_on_osc verdicts 2 NPopenmpi2 -i -n 5 -u 1048576
  ;;
*) fail "there is no program '$2'" ;;
esac
