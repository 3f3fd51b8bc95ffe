#!/bin/bash
# Tests oscrun, osc_test's main and the detection of launchers. Arguments: oscrun, sample_cases.
# shellcheck disable=SC2016  # The ranks' shells expand the quoted scripts.
set -euo pipefail
oscrun=$PWD/$1
sample=$PWD/$2
cd "$TEST_TMPDIR"
unset OSCRUN_HOSTS OSC_HOST XML_OUTPUT_FILE TEST_PREMATURE_EXIT_FILE

fail() {
  echo "line ${BASH_LINENO[-2]}: $1; the output was:" >&2
  head -n 40 output >&2
  exit 1
}
exits() {
  local status=0
  "${@:2}" >output 2>&1 || status=$?
  [[ $status == "$1" ]] || fail "status $status, not $1"
}
says() { grep -qF -- "$1" output || fail "missing '$1'"; }
never_says() { ! grep -qF -- "$1" output || fail "unexpected '$1'"; }
sorted_is() { [[ $(sort output | xargs) == "$1" ]] || fail "expected '$1'"; }
await() { until "$@"; do sleep 0.01; done; }
is_gone() { ! grep -qs '^State:.[^Z]' "/proc/$1/status"; }

# The command line.
exits 0 "$oscrun" --help && says --keep-going
exits 0 "$oscrun" --version && says 'oscrun '
exits 2 "$oscrun" true && says '-n must'
exits 2 "$oscrun" -n 2 && says 'no program'
exits 2 "$oscrun" -n && says '-n needs a value'
exits 2 "$oscrun" -n 0 true && says "-n is '0'"
exits 2 "$oscrun" -n 2 --frob true && says 'unknown option --frob'
exits 2 env OSCRUN_HOSTS=many "$oscrun" -n 2 true && says "OSCRUN_HOSTS is 'many'"
exits 127 "$oscrun" -n 2 ./absent && says 'cannot run ./absent'
exits 0 "$oscrun" -n 1 printf '%s|' -n 'a b' '$HOME' && says '-n|a b|$HOME|'
exits 125 bash -c 'ulimit -n 32; exec "$0" -n 64 sleep 600' "$oscrun" && says 'cannot start rank'

# Ranks, hosts and CPUs.
exits 0 "$oscrun" -n 3 sh -c 'echo $OSCRUN_RANK/$OSCRUN_SIZE$OSC_HOST' && sorted_is '0/3 1/3 2/3'
host='echo $OSCRUN_RANK:$OSC_HOST'
exits 0 env OSCRUN_HOSTS=each "$oscrun" -n 4 --hosts=2 sh -c "$host"
sorted_is '0:host0 1:host0 2:host1 3:host1'
exits 0 env OSCRUN_HOSTS=each "$oscrun" -n 3 sh -c "$host" && sorted_is '0:host0 1:host1 2:host2'
cpus=$(nproc)
allowed=(awk '/^Cpus_allowed_list/ { print $2 }' /proc/self/status)
exits 0 "$oscrun" -n "$cpus" "${allowed[@]}"
[[ $(sort -u output | grep -c '^[0-9]*$') == "$cpus" ]] || fail 'the ranks share CPUs'
last_cpu=$(sort -n output | tail -n 1)
exits 0 taskset -c "$last_cpu" "$oscrun" -n 1 "${allowed[@]}" && sorted_is "$last_cpu"
exits 0 "$oscrun" -n $((cpus + 1)) nproc
[[ $(sort -u output) == "$cpus" ]] || fail 'oversubscribed ranks are bound'
exits 0 "$oscrun" -n "$cpus" --no-bind nproc
[[ $(sort -u output) == "$cpus" ]] || fail '--no-bind binds'

# Input and output.
exits 0 "$oscrun" -n 3 sh -c 'echo $OSCRUN_RANK$(cat)' <<<typed && sorted_is '0typed 1 2'
exits 0 "$oscrun" -n 4 seq 100000 120000
[[ $(grep -cx '1[0-9]\{5\}' output) == 80004 ]] || fail 'lines were split or lost'
[[ $("$oscrun" -n 1 sh -c 'echo out; echo err >&2' 2>/dev/null) == out ]] || fail 'streams are mixed'
exits 0 bash -c '"$0" -n 2 yes | head -n 1' "$oscrun"

# A failed rank.
exits 7 "$oscrun" -n 3 sh -c '[ $OSCRUN_RANK = 1 ] && exit 7; exec sleep 600'
says 'rank 1 exited with status 7' && never_says 'rank 0'
exits 137 "$oscrun" -n 2 sh -c '[ $OSCRUN_RANK = 1 ] && kill -9 $$; exec sleep 600'
says 'rank 1 was killed by signal 9'
exits 3 "$oscrun" -n 2 sh -c 'if [ $OSCRUN_RANK = 0 ]; then
    trap "" TERM; sleep 600 & echo $! >stubborn; wait
  fi; until [ -s stubborn ]; do sleep 0.01; done; exit 3'
is_gone "$(<stubborn)" || fail "a rank's child survived"
exits 4 "$oscrun" -n 2 --keep-going sh -c '[ $OSCRUN_RANK = 0 ] && exit 4
  until grep -q "rank 0 exited" output; do sleep 0.01; done; echo ran on'
says 'ran on'

# Signals.
start_two() {
  rm -f pid0 pid1
  "$oscrun" -n 2 sh -c 'trap "echo got $OSCRUN_RANK; exit 0" USR1; echo $$ >pid$OSCRUN_RANK
    while :; do sleep 0.01; done' >output 2>&1 &
  await test -s pid0 -a -s pid1
}
start_two
kill -USR1 $!
wait $!
sorted_is 'got 0 got 1'
start_two
kill -KILL $!
await is_gone "$(<pid0)" && await is_gone "$(<pid1)"
# What a wrapper script started ends too, whichever of oscrun's two processes is killed.
for killed in watcher runner; do
  rm -f wrapped runner
  "$oscrun" -n 1 sh -c 'echo $PPID >runner; sleep 600 & echo $! >wrapped; wait' >output 2>&1 &
  echo $! >watcher
  await test -s wrapped
  kill -KILL "$(<$killed)"
  await is_gone "$(<wrapped)" && await is_gone "$(<runner)"
done

# The all-gather and other launchers.
exits 1 "$oscrun" -n 3 sh -c '[ $OSCRUN_RANK = 2 ] || exec "$0" --gtest_filter=*Gathers' "$sample"
says 'rank 2 exited with status 0 without joining'
exits 0 "$sample" --gtest_filter='*Gathers'
exits 0 env SLURM_STEP_NUM_TASKS=1 "$sample" --gtest_filter='*Gathers'
exits 1 env SLURM_STEP_NUM_TASKS=2 "$sample" && says 'srun --mpi=pmix'
exits 1 env PMI_SIZE=2 "$sample" && says Hydra
exits 1 env PMIX_RANK=0 "$sample" && says 'bootstrap:pmix'
exits 1 env OSCRUN_RANK=0 OSCRUN_SIZE=2 OSCRUN_SOCKET=1:1 "$sample" && says 'not its socket'

# osc_test's main.
exits 0 "$oscrun" -n 3 "$sample" --gtest_filter='*Passes'
[[ $(grep -c RUN output) == 1 ]] || fail 'more than one rank reports'
exits 1 env XML_OUTPUT_FILE=report.xml "$oscrun" -n 3 --keep-going "$sample" --gtest_filter='*Fails'
says 'Failure on rank 1 in Sample.RankOneFails'
grep -qF 'rank 1 failed Sample.RankOneFails' report.xml || fail 'the report lacks the failure'
exits 1 "$oscrun" -n 3 "$sample" --gtest_filter='*Waiting' && says 'rank 1 exited with status 1'
