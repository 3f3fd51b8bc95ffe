#!/bin/bash
# Usage: devices_test.sh OSC_INFO VERBS_TEST OSCRUN JOB_TEST
# The choice of ports, and what a user is told when there is none. It takes the guest's links down.
set -euo pipefail
info=$1 verbs_test=$2 oscrun=$3 job=$4
PATH=$PATH:/usr/sbin:/sbin
[[ $HOSTNAME == rxe-guest ]] || { echo "This runs only under --config=verbs." && exit 1; }
unset OSC_TRANSPORT

# Usage: says PATTERN [VARIABLE=VALUE]... COMMAND...
says() {
  local output
  output=$(env "${@:2}" 2>&1 || true)
  [[ ${output//$'\n'/ } =~ $1 ]] || { printf '%s did not say /%s/:\n%s\n' "${*:2}" "$1" "$output" && exit 1; }
}

"$verbs_test" --gtest_filter='*TwoDevices*'

says 'rxe1:1 +RoCE v2, GID 1, MTU 4096 +rxe0:1' OSC_VERBS_DEVICES=rxe1:1,rxe0 "$info"
says 'verbs .* names mlx5_9, but this host has rxe0, rxe1' OSC_VERBS_DEVICES=mlx5_9 "$info"
says 'rxe0:1: it has no GID 9; set OSC_VERBS_GID_INDEX' OSC_VERBS_GID_INDEX=9 "$info"
says "OSC_VERBS_DEVICES is 'rxe0:x', but must be" OSC_VERBS_DEVICES=rxe0:x "$info"

for near in 0 1; do
  sed "s/near/rxe$near/; s/far/rxe$((1 - near))/" tools/guest/two_sockets.xml >/run/topology.xml
  says "RDMA ports[^:]*rxe$near:1" HWLOC_XMLFILE=/run/topology.xml HWLOC_THISSYSTEM=1 \
    taskset -c 0 "$info"
done

unprivileged=(setpriv --bounding-set=-ipc_lock --inh-caps=-ipc_lock)
says "verbs .* unusable: .* limit is 64 KiB: raise it with 'ulimit -l unlimited'" \
  prlimit --memlock=65536 "${unprivileged[@]}" "$info"
routes=("$oscrun" -n 2 --hosts=2 "$job" --gtest_filter='*Routes*')
says 'routes: tcp.*PASSED' prlimit --memlock=65536 "${unprivileged[@]}" "${routes[@]}"
# This leaves room for the transport's own buffers, but not for the window.
says 'will copy instead of using RDMA.*ulimit -l.*routes: verbs.*PASSED' \
  OSC_VERBS_DEVICES=rxe0 prlimit --memlock=$((4 << 20)) "${unprivileged[@]}" "${routes[@]}"

ip link set net0 down
says "verbs .* unusable: rxe0:1: the port is down .*'ip link set INTERFACE up'" "$info"
says 'verbs is unusable here: rxe0:1: the port is down' OSC_TRANSPORT=verbs "${routes[@]}"
