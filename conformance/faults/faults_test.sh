#!/bin/bash
# Each planted fault must be caught by cases that pass without it, and for the right reason.
set -uo pipefail
unset XML_OUTPUT_FILE TEST_UNDECLARED_OUTPUTS_DIR
log=$TEST_TMPDIR/log
status=0

grade() {
  CONFORMANCE_FAULT=$1 conformance/report --testee=conformance/faults/faulty_testee \
    --transport=shm --filter="$2" "${@:3}" >"$log" 2>&1
}

complain() {
  echo "FAIL: $1"
  cat "$log"
  status=1
}

# caught FAULT STATUS PATTERN...: the run failed, and its log has every pattern.
caught() {
  [[ $2 == 1 ]] || complain "$1 gave status $2"
  for pattern in "${@:3}"; do
    grep -q "$pattern" "$log" || complain "$1 was not reported as '$pattern'"
  done
}

all=
while read -r fault filter symptom; do
  all+=,$filter
  grade "$fault" "$filter" --fail_fast
  caught "$fault" $? "$symptom"
done <<'END'
early-flush            put-get/put/flush         CHECK.*elements differ
reordered-accumulates  ordering/fence            elements differ
lost-update            tickets/fetch*/lock_all   some serial order
fetches-new-value      accumulate/get*/fence     GET_ACCUMULATE.*elements differ
lock-granted-twice     lock-waits                elements differ
ignored-target-stride  put-get/put/pscw          CHECK.*elements differ
ignored-origin-stride  put-get/get/pscw          GET.*elements differ
sum-replaces           flush-self                elements differ
swap-always            swap-race/fence           some serial order
signed-comparison      operators/*/uint32        elements differ
dropped-tail           thresholds/put            elements differ
swallowed-error        error-count               expected: ERR_TYPE
leak                   window-churn/create       heap's bytes grew
END
grade none "${all#,}" || complain "the same cases fail without a fault"

# A crash or a hang is charged to its own cases, and the others still run.
for fault in crash hang; do
  grade $fault 'one-rank/*/create' --timeout=3s
  caught $fault $? "FAILED one-rank/pscw_test/create" "a $fault:" "9 passed, 1 failed"
done
exit $status
