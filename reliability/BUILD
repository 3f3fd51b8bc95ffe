load("//tools:build_defs.bzl", "osc_cc_library", "osc_cc_test")

package(default_visibility = [":__subpackages__"])

exports_files([
    "jobs.py",
    "run_python.sh",
])

osc_cc_library(
    name = "workload",
    testonly = True,
    srcs = ["workload.cc"],
    hdrs = ["workload.h"],
    deps = ["//osc"],
)

osc_cc_library(
    name = "forked_job",
    testonly = True,
    srcs = ["forked_job.cc"],
    hdrs = ["forked_job.h"],
    copts = [
        "-O0",
        "-U_FORTIFY_SOURCE",
    ],
    deps = [
        "//osc",
        "@googletest//:gtest",
    ],
)

osc_cc_test(
    name = "own_memory_test",
    srcs = ["own_memory_test.cc"],
    # The sanitizers do not support forks of a process with threads.
    tags = ["no-sanitizer"],
    deps = [
        ":forked_job",
        "//osc:testing",
        "@googletest//:gtest",
        "@googletest//:gtest_main",
    ],
)
