#!/bin/bash
# Usage: debugging_test.sh LIBRARY CHECKING_LIBRARY ORDERING MPIEXEC
set -euo pipefail
library=$1 checking=$(realpath "$2") ordering=$3 mpiexec=$4
# shellcheck source=osc/mpi/test/launch.sh
source osc/mpi/test/launch.sh

for route in shm tcp; do
  echo "Messages and collectives order accesses, on $route."
  run_alone 2 "LD_PRELOAD=$checking" OSC_CHECK=1 OSC_TRANSPORT=$route "$ordering" right ||
    fail "a right program"
  ! grep '^osc:' "$output.err" || fail "a false alarm"

  echo "They hide no race, on $route."
  ! run_alone 2 "LD_PRELOAD=$checking" OSC_TRANSPORT=$route "$ordering" wrong ||
    fail "a wrong program passed"
  for window in Blocking Wildcards WaitAll TestAny WaitSome Persistent MatchedProbe SendReceive \
    Barrier Broadcast Gather Scan Nonblocking SameTag OtherTag Root; do
    expect "^osc: race: rank 1, window '$window': Put by rank 0 on bytes \[0, 4\) and Get by rank 1 "
  done
done

echo "Only the checking library checks, and it can be told not to."
! run_on_osc 2 OSC_CHECK=1 "$ordering" right || fail "the plain library took OSC_CHECK"
expect '^osc: OSC_CHECK=1 needs libosc_mpi_check.so'
run_alone 2 "LD_PRELOAD=$checking" OSC_CHECK=0 "$ordering" wrong || fail "OSC_CHECK=0"

echo "The trace and the statistics."
run_on_osc 2 OSC_TRANSPORT=tcp "OSC_TRACE=$TEST_TMPDIR" "$ordering" right || fail "tracing"
expect '^osc: rank 0 to rank 1 by tcp: puts=17 put_bytes=68$'
python3 -m json.tool "$TEST_TMPDIR/trace.json" >"$output" || fail "the trace is not JSON"
expect '"name": "rank 1"'
expect '"window": "Persistent"'
