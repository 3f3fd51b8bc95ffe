#!/bin/bash
# Usage: drop_in_test.sh LIBRARY CASES MPIEXEC MPIFORT [CASES_OF_ANOTHER_MPI]
# MPIFORT is "none" for an MPI without Fortran bindings.
set -euo pipefail
library=$1 cases=$2 mpiexec=$3 mpifort=$4 foreign=${5:-}
# shellcheck source=osc/mpi/test/launch.sh
source osc/mpi/test/launch.sh

echo "Only MPI's symbols and one hook are exported, and among them every call on a window."
symbols() { nm -D --defined-only "$1" | awk '{print $3}' | sort; }
symbols "$library" >"$TEST_TMPDIR/exported"
! grep -vE '^((P?MPI|MPIX|p?mpi|pmpir)_|ucp_worker_progress$)' "$TEST_TMPDIR/exported" ||
  fail "other symbols are exported"
host=$(ldd "$library" | awk '$1 ~ /^libmpi/ && !found++ {print $3}')
symbols "$host" |
  grep -E '^P?MPI_(Win_[a-z0-9_]+|(R?(put|get|accumulate|get_accumulate)|Put|Get|Accumulate|Get_accumulate)(_c)?|Fetch_and_op|Compare_and_swap)$' \
    >"$TEST_TMPDIR/needed"
comm -23 "$TEST_TMPDIR/needed" "$TEST_TMPDIR/exported" >"$output"
[[ ! -s $output ]] || fail "these calls would reach the host"

for route in shm tcp; do
  echo "The cases in C, on $route."
  run_on_osc 2 OSC_TRANSPORT=$route "$cases" || fail "the cases"
  expect '^osc: rank 1 served windows=7 puts=[1-9]'
  run_on_osc 2 OSC_TRANSPORT=$route "$cases" routes || fail "the routes"
  expect "^routes=$route$"
done

echo "Fatal errors name their cause."
! run_on_osc 1 "$cases" fatal || fail "a put out of range went on"
expect '^osc: Put on rank 0, target 0: '
! run_on_osc 2 OSC_TRANSPORT=pigeon "$cases" routes || fail "an unknown transport was accepted"
expect '^osc: .*pigeon'
! run_on_osc 1 OSC_STATS=yes "$cases" routes || fail "a bad setting was accepted"
expect "^osc: OSC_STATS is 'yes'"

echo "Without a window there is no thread and no socket."
run_alone 1 "$cases" footprint || fail "the footprint without osc"
footprint=$(grep '^threads=' "$output")
run_on_osc 1 "$cases" footprint || fail "the footprint"
expect "^$footprint$"
expect '^osc: rank 0 served windows=0 '

if [[ -n $foreign ]]; then
  echo "A program of another MPI is stopped."
  ! LD_PRELOAD=$library "$foreign" footprint >"$output" 2>"$output.err" || fail "it ran"
  expect '^osc: libosc_mpi.so was built for .* but this program uses another MPI'
fi

[[ $mpifort != none ]] || exit 0
for binding in MPIF_H USE_MPI USE_MPI_F08; do
  echo "Fortran with $binding."
  "$mpifort" -D$binding -w -fallow-argument-mismatch -J "$TEST_TMPDIR" -o "$TEST_TMPDIR/bindings" \
    "-Wl,-rpath,$(dirname "$host")" osc/mpi/test/bindings.F90
  run_on_osc 2 OSC_TRANSPORT=tcp "$TEST_TMPDIR/bindings" || fail "$binding"
  expect '^osc: rank 1 served windows=1 puts=1 gets=1 accumulates=1 atomics=0 synchronizations=6$'
done
