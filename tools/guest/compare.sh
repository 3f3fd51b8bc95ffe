#!/bin/bash
# Times osc's drop-in beside MPICH over UCX, on the same Soft-RoCE device. Arguments go to osc_bench.
#
#   tools/guest/compare.sh --turns=9
set -euo pipefail
if [[ ${1:-} == --help ]]; then exec sed -n '2,/^set /s/^# \?//p' "$0"; fi
cd "$(dirname "${BASH_SOURCE[0]}")/../.."
tools/bazelw build //benchmarks:osc_bench

workloads=()
for fields in 'call=put' 'call=get' 'call=fetch' 'call=accumulate count=1024' 'call=put batch=64' \
  'call=put count=8192' 'call=get count=8192' 'call=put count=131072' 'call=put sync=lock' \
  'call=put sync=fence'; do
  workloads+=("--custom=$fields memory=allocate")
done
# These replace what the suite's route between hosts sets, so the rows that say TCP ran on verbs.
settings=(OSC_TRANSPORT=verbs 'UCX_TLS=rc_verbs,ud_verbs,self' UCX_NET_DEVICES=rxe0:1
  UCX_UD_VERBS_ETH_DGID_CHECK=n)

with_rxe=$PWD/tools/guest/with-rxe
cd bazel-bin/benchmarks/osc_bench.runfiles/_main
# MPICH spins, so each rank needs a CPU.
RXE_CPUS=2 RXE_TIMEOUT=1800 exec "$with_rxe" benchmarks/osc_bench benchmarks/driver/main.py "${workloads[@]}" \
  --transport=tcp --contender=mpich --wrap="env ${settings[*]}" --no-isolation --limit=200 \
  --turn-ms=200 "$@"
