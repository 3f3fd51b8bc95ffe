#!/bin/bash
# Verifies Promela models with Spin, exhaustively. Usage: check.sh [MODEL.pml]...
#
# A model lists its runs in its first comment, each with a mode and macros to define:
#
#   check: MODE MACRO...    must find no error
#   fault: MODE MACRO...    plants a fault, and must find an error
#
# `deadlock` checks assertions and end states, `assertions` only the former, and `liveness` the
# model's LTL formula under weak fairness.
set -euo pipefail
if [[ ${1:-} == -* ]]; then
  sed -n '2,/^set /s/^# \?//p' "$0"
  [[ $1 == --help ]]
  exit
fi

# Prints Spin's report.
verify() {
  local model=$1 mode=$2 build=(-DSAFETY) search=()
  case $mode in
    deadlock) ;;
    assertions) search=(-E) ;;
    liveness) build=(-DNFAIR=3) search=(-a -f) ;;
    *) echo "there is no mode '$mode'" && return 1 ;;
  esac
  shift 2
  # `provided` clauses are unsafe under partial order reduction.
  ! grep -q provided "$model" || build+=(-DNOREDUCE)
  spin "${@/#/-D}" -a "$model" && cc -w -O0 "${build[@]}" -o pan pan.c &&
    ./pan -n -m100000 -w20 "${search[@]}"
}

run() {
  local model=$1 expectation=$2 report errors states
  shift 2
  cd "$(mktemp -d -p "$scratch")"
  report=$(verify "$model" "$@" 2>&1) || true
  errors=$(sed -n 's/.*errors: \([0-9]*\)$/\1/p' <<<"$report")
  states=$(sed -n 's/^ *\([0-9]*\) states, stored.*/\1/p' <<<"$report")
  if [[ $expectation == check: && $errors == 0 ]] && ! grep -qE 'too small|not completed' <<<"$report"; then
    echo "holds in $states states: ${model##*/} $*"
  elif [[ $expectation == fault: ]] && grep -qE '^pan:1: (assertion violated|invalid end|acceptance cycle)' <<<"$report"; then
    echo "fault found: ${model##*/} $*"
  else
    printf 'FAILED: %s %s %s\n%s\n' "${model##*/}" "$expectation" "$*" "$report"
    return 1
  fi
}

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
export scratch
export -f run verify
(($#)) || set -- "$(dirname "$0")"/*.pml
runs=$(realpath -e "$@" | xargs -d '\n' grep -HoE '\* (check|fault): .*') || {
  echo "no runs are listed in $*" >&2
  exit 1
}
# shellcheck disable=SC2016  # The inner shell expands it.
xargs -d '\n' -n 1 -P "$(nproc)" bash -c 'read -ra words <<<"${0##*:\* }"; run "${0%:\* *}" "${words[@]}"' <<<"$runs"
