#!/bin/bash
# Unpacks the tarball elsewhere, builds examples against it with make and CMake, and runs jobs and
# every tool. Root does all that as `nobody`.
#
#   packaging/dist_test.sh TARBALL      one whose drop-in is for Debian's Open MPI
set -euo pipefail
# shellcheck source=packaging/testing.sh
source "$(dirname "${BASH_SOURCE[0]}")/testing.sh"

cp "${1:?usage: dist_test.sh TARBALL}" "$work/osc.tar.gz"
cp "$checkout"/packaging/package_user/* "$checkout"/examples/*.{c,cc} "$work"
cd "$work"

prefix=$work/elsewhere/osc
toolchain=$(dirname "$(command -v c++)"):$(dirname "$(command -v cmake)")
drop_root=()
if ((EUID == 0)); then
  chown -R nobody "$work"
  drop_root=(setpriv --reuid=nobody --regid="$(id -g nobody)" --clear-groups)
fi
user() {
  "${drop_root[@]}" env -i HOME="$work" TMPDIR="$work" PATH="$prefix/bin:$toolchain:/usr/bin:/bin" \
    PKG_CONFIG_PATH="$prefix/lib/pkgconfig" OMPI_MCA_btl_tcp_if_include=lo \
    OMPI_MCA_oob_tcp_if_include=lo UCX_NET_DEVICES=lo "$@"
}
mpirun=(mpirun.openmpi --oversubscribe -n 3)
[[ $(user id -u) != 0 ]] || fail "still root"

user mkdir -p "$prefix"
user tar -xf osc.tar.gz -C "$prefix" --strip-components=1
version=$(user pkg-config --modversion osc)

for tool in oscrun osc_info osc_conformance osc_bench; do
  expect "^$tool $version\$" user "$tool" --version
  # Abseil's --help exits with 1.
  expect '--[a-z]+' user sh -c "$tool --help || [ \$? = 1 ]"
done
expect 'shm +priority.* usable' user osc_info
expect_refusal 'OSC_TRANSPROT is not a setting.*OSC_TRANSPORT' user OSC_TRANSPROT=tcp osc_info

user make -s -j "$(nproc)"
! grep -F /usr/include/absl ./*.d || fail "the host's Abseil headers were used"
expect "libosc.so.${version%.*} => $prefix/" user ldd halo
libraries=$(user ldd halo "$prefix"/{bin/oscrun,lib/libosc_mpi.so,libexec/osc/conformance/report})
! grep -E 'lib(absl|hwy|protobuf)' <<<"$libraries" | grep -vF "=> $prefix/" ||
  fail "those libraries come from outside the package"

expect 'matches the serial run' user oscrun -n 4 ./halo --steps=20
expect 'matches the serial run' user oscrun -n 4 --hosts=2 ./halo --steps=20
expect 'on 3 ranks' user "${mpirun[@]}" ./work_stealing
expect 'osc: rank 2 served windows=1' \
  user "${mpirun[@]}" env LD_PRELOAD="$prefix/lib/libosc_mpi.so" OSC_STATS=1 ./mpi_histogram

user osc_conformance --shard=1/100 --out=report
[[ -s report/report.html ]] || fail "the runner wrote no report"
expect '^\| put/8 .* ns' user osc_bench --no-isolation --contender=^typed --transport=allocated \
  --workload='^put/8$'
[[ -f $prefix/include/osc/osc/order.h ]] || fail "a public header is missing"

# Nothing may remember where it was first unpacked.
user mv "$prefix" "$work/another place"
prefix="$work/another place"
user cmake -S . -B build -DCMAKE_PREFIX_PATH="$prefix" -DMPI_C_COMPILER=mpicc.openmpi >/dev/null
user cmake --build build -j "$(nproc)" >/dev/null
expect '100% tests passed' user ctest --test-dir build --output-on-failure
expect 'osc: rank 2 served windows=1' user "${mpirun[@]}" env OSC_STATS=1 build/mpi_histogram
echo "The package works for $(user id -un)."
