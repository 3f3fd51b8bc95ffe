# shellcheck shell=bash disable=SC2034,SC2154
# The verbs transport, on this host's RDMA device or else in the Soft-RoCE guest.

quick_stages+=(verbs)
slow_stages+=(verbs_samples verbs_matrix verbs_library)

# The transport's own tests, and samples of the matrix that conformance/BUILD lists.
stage_verbs() {
  local targets=(//...)
  bazel_test --config=verbs
}

# The choice of ports, and a sample of the matrix in every configuration.
stage_verbs_samples() {
  local targets=(//tools/guest:devices_test //conformance:verbs_tests)
  bazel_test --config=verbs
}

# The whole matrix in each of those configurations. In the guest it takes hours.
stage_verbs_matrix() {
  need_test_packages
  check tools/bazelw test --config=verbs //conformance:verbs_tests --test_timeout=36000 \
    --test_arg=--shard=1/1 --test_arg=--max_ranks=256 --test_arg=--filter=
}

# The library's own tests of transfers and windows.
stage_verbs_library() {
  check tools/bazelw test --config=verbs --test_tag_filters= --test_timeout=1800 \
    //osc:{transfer,window}_test_n3
}
