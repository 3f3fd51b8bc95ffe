load("@rules_shell//shell:sh_test.bzl", "sh_test")
load("//tools:build_defs.bzl", "osc_cc_binary", "osc_cc_test")
load("//tools:osc_test.bzl", "osc_test")

osc_cc_binary(
    name = "cluster_job",
    testonly = True,
    srcs = ["cluster_job.cc"],
    deps = ["//osc"],
)

sh_test(
    name = "mpirun_test",
    size = "medium",
    srcs = ["mpirun_test.sh"],
    args = ["$(rootpath :cluster_job)"],
    data = [
        "on_host.sh",
        "sandbox.sh",
        ":cluster_job",
        # Has Bazel skip the test where Debian's Open MPI is not installed.
        "@openmpi//:headers",
    ],
)

osc_test(
    name = "round_trip_test",
    srcs = ["round_trip_test.cc"],
    ranks = 2,
    deps = ["//osc"],
)

osc_cc_test(
    name = "lost_peer_test",
    srcs = ["lost_peer_test.cc"],
    deps = [
        "//osc",
        "@googletest//:gtest",
        "@googletest//:gtest_main",
    ],
)
