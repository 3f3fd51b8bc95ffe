# shellcheck shell=bash
# What the drop-in's test scripts share. They set `library` and `mpiexec` first.
: "${library:?}" "${mpiexec:?}"
library=$(realpath "$library")
output=${TEST_TMPDIR:?}/output

export UCX_NET_DEVICES=lo FI_TCP_IFACE=lo OMPI_MCA_btl_tcp_if_include=lo
export OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1
export OMPI_MCA_rmaps_base_oversubscribe=1 PRTE_MCA_rmaps_default_mapping_policy=:oversubscribe
export HOME=$TEST_TMPDIR

fail() {
  cat "$output" "$output.err" 2>/dev/null || true
  echo "FAILED: $*"
  exit 1
}

# Usage: run_alone RANKS [VARIABLE=VALUE]... COMMAND...
run_alone() { "$mpiexec" -n "$1" env "${@:2}" >"$output" 2>"$output.err" </dev/null; }

run_on_osc() { run_alone "$1" "LD_PRELOAD=$library" OSC_STATS=1 "${@:2}"; }

# The last run printed a line that matches this extended expression.
expect() { grep -qE -- "$1" "$output" "$output.err" || fail "no line matches '$1'"; }
