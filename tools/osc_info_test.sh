#!/bin/bash
set -euo pipefail
info=$1
unset OSC_TRANSPORT

# prints STATUS PATTERN [VARIABLE=VALUE...]
prints() {
  local status=0 output
  output=$(env "${@:3}" "$info" 2>&1) || status=$?
  [[ $status == "$1" ]] && grep -Eq "$2" <<<"$output" && return
  printf 'with %s, expected status %s and /%s/, but got %s:\n%s\n' "${*:3}" "$1" "$2" "$status" "$output"
  exit 1
}

prints 0 'cores: [1-9]'
prints 0 'shm +priority 100 +usable$'
[[ -e /dev/infiniband ]] || prints 0 'verbs .* unusable: this host has no RDMA device; .*ib_uverbs'
prints 1 "OSC_VERBS_TIMEOUT is '0', but must be" OSC_VERBS_TIMEOUT=0
prints 1 "OSC_VERBS_RESEND_MS is '1s', but must be" OSC_VERBS_RESEND_MS=1s
prints 0 'shm .* left out by OSC_TRANSPORT' OSC_TRANSPORT=tcp
prints 0 "OSC_PROGRESS='off' \(default 'on'\)" OSC_PROGRESS=off
prints 1 "no transport 'udp'; this program has shm,(verbs,)?tcp" OSC_TRANSPORT=udp
prints 1 'OSC_PROGRES is not a setting; .*OSC_PROGRESS' OSC_PROGRES=off
prints 1 "OSC_PROGRESS is 'maybe', but must be on, off" OSC_PROGRESS=maybe
# Output goes to a pipe, which the limit does not cover.
(ulimit -f 1 && prints 0 'shm .* unusable: .*ulimit -f')
