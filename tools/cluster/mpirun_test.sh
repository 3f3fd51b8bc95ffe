#!/bin/bash
# Runs jobs with Open MPI's mpirun on two hosts, which are network namespaces joined by veth.
# Usage: mpirun_test.sh PATH_OF_CLUSTER_JOB
set -euo pipefail
here=$(cd "$(dirname "$0")" && pwd)
# shellcheck source=tools/cluster/sandbox.sh
source "$here/sandbox.sh"
job=$(realpath "$1")

printf '127.0.0.1 localhost\n10.77.0.1 host1\n10.77.0.2 host2\n' >/run/hosts
mount --bind /run/hosts /etc/hosts

add_address() { # host, interface, address, options
  ip -n "host$1" address add "$3" dev "$2" "${@:4}"
  ip -n "host$1" link set "$2" up
}
for host in 1 2; do
  ip netns add "host$host"
  ip -n "host$host" link set lo up
  # These come first and lead nowhere: one address is the same on both hosts, one looks near.
  ip -n "host$host" link add bridge0 type veth peer name bridge0-end
  ip -n "host$host" link set bridge0-end up
  add_address "$host" bridge0 172.17.0.1/16
  add_address "$host" bridge0 "172.18.0.$host/16"
done
for link in control data data6; do
  ip link add "$link" netns host1 type veth peer name "$link" netns host2
done
for host in 1 2; do
  add_address "$host" control "10.77.0.$host/24"
  add_address "$host" data "10.78.0.$host/24"
  add_address "$host" data6 "fd77::$host/64" nodad
done

launch() {
  local exported=()
  for name in "${!OSC_@}"; do exported+=(-x "$name"); done
  ip netns exec host1 unshare --uts sh -c 'hostname host1 && exec "$@"' sh \
    timeout 100 mpirun.openmpi --allow-run-as-root --host host1:2,host2:2 -n 4 --bind-to none \
    --mca plm_rsh_agent "$here/on_host.sh" --mca oob_tcp_if_include control \
    "${exported[@]}" "$job" "$@" </dev/null
}
sent_bytes() { ip netns exec host1 cat "/sys/class/net/$1/statistics/tx_bytes"; }
runs_over() { # interface
  local before
  before=$(sent_bytes "$1")
  succeeds launch
  (($(sent_bytes "$1") - before > 1000000)) || fail "the data did not cross $1"
}

succeeds launch
says 'rank 0 of 4 is done; routes: shm,tcp; mapped: 0 1$'
says 'rank 3 of 4 is done; routes: shm,tcp; mapped: 2 3$'

OSC_TCP_INTERFACES=data runs_over data
OSC_TCP_INTERFACES=fd77::/64 runs_over data6
OSC_TCP_INTERFACES=^control,^10.78.0.0/24 runs_over data6

OSC_TCP_INTERFACES=bridge0 OSC_TCP_TIMEOUT=1 fails launch
says 'rank [0-3].*cannot connect to 172.18.0.[12]'

# A link that starts to lose everything, in mid-job.
OSC_TCP_INTERFACES=data OSC_TCP_TIMEOUT=1 fails launch --until-error &
until grep -q 'rank 0 of 4 is running' "$output" || ! kill -0 $!; do sleep 0.05; done
ip -n host2 address flush dev data
wait $!
says 'rank [0-3].*(has not answered for 1 s|timed out)'
