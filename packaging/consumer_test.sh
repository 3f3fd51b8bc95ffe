#!/bin/bash
# Builds and runs the module in consumer/ outside the checkout, with osc from a git URL and then
# from a source archive. Arguments go to the first `bazel test`.
set -euo pipefail
# shellcheck source=packaging/testing.sh
source "$(dirname "${BASH_SOURCE[0]}")/testing.sh"

bazel() { "$checkout/tools/bazelw" "$@"; }

take_osc_from() { cat "$checkout/packaging/consumer/MODULE.bazel" - >MODULE.bazel; }

snapshot "$work/osc"
cp -R "$checkout/packaging/consumer" "$work"
cd "$work/consumer"

take_osc_from <<EOF
git_override(
    module_name = "osc",
    commit = "$(git -C "$work/osc" rev-parse HEAD)",
    remote = "file://$work/osc",
)
EOF
bazel test --keep_going --test_output=errors "$@" //...
grep -E '^osc/datagram' bazel-testlogs/matrix_test/test.log
expect_refusal 'not visible' bazel build //:intruder

git -C "$work/osc" archive --prefix=osc/ --output="$work/osc.tar.gz" HEAD
rm -rf "$work/osc"
take_osc_from <<EOF
archive_override(
    module_name = "osc",
    strip_prefix = "osc",
    urls = ["file://$work/osc.tar.gz"],
)
EOF
bazel test --test_output=errors --nocache_test_results -- //... -//:matrix_test
expect 'PASSED' env EXPECTED_ROUTE=shm "$checkout/tools/bazelw" run @osc//tools:oscrun -- \
  -n 4 "$PWD/bazel-bin/whole_test_bin"
expect 'shm +priority' bazel run @osc//tools:osc_info
bazel run @osc//conformance:report -- --shard=1/100 --out=report
[[ -s report/report.html ]] || fail "the runner wrote no report"
