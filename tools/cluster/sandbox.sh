# Sourced first by scripts that start launchers. It runs the script again in namespaces of its own:
# a network with nothing but loopback, an empty /run, and processes that all end with the script.
# shellcheck shell=bash

if [[ -z ${IN_CLUSTER_SANDBOX:-} ]]; then
  as_root=()
  ((EUID == 0)) || as_root=(--user --map-root-user)
  IN_CLUSTER_SANDBOX=1 exec unshare "${as_root[@]}" --net --uts --mount --pid --fork --kill-child \
    --mount-proc "$BASH" "$0" "$@"
fi

PATH=$PATH:/usr/sbin:/sbin
mount -t tmpfs tmpfs /run
ip link set lo up
export TMPDIR=/run HWLOC_COMPONENTS=-gl
unset OSC_TRANSPORT OSC_HOST OSCRUN_HOSTS
# PMIx_Init leaks a few strings.
echo leak:libpmix.so >/run/leaks
export LSAN_OPTIONS=suppressions=/run/leaks:print_suppressions=0
output=/run/output

fail() {
  echo "line ${BASH_LINENO[-2]}: $1; the output was:" >&2
  cat "$output" >&2
  exit 1
}
succeeds() { "$@" >"$output" 2>&1 || fail "status $?"; }
fails() { ! "$@" >"$output" 2>&1 || fail 'it succeeded'; }
says() { grep -qE -- "$1" "$output" || fail "missing '$1'"; }
