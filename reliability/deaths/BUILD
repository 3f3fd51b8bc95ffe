load("//reliability:driver.bzl", "driver_test")
load("//tools:build_defs.bzl", "osc_cc_binary", "osc_cc_library", "osc_cc_test")

osc_cc_library(
    name = "fuse",
    testonly = True,
    srcs = ["fuse.cc"],
    hdrs = ["fuse.h"],
)

osc_cc_binary(
    name = "death_job",
    testonly = True,
    srcs = ["death_job.cc"],
    deps = [
        ":fuse",
        "//reliability:workload",
        "//transport/bootstrap",
        "@abseil-cpp//absl/strings",
    ],
)

driver_test(
    name = "inject",
    size = "medium",
    args = ["--deaths=18"],
    driver = "inject.py",
    job = ":death_job",
)

osc_cc_test(
    name = "survival_test",
    size = "medium",
    srcs = ["survival_test.cc"],
    # The sanitizers do not support forks of a process with threads.
    tags = ["no-sanitizer"],
    deps = [
        "//osc:testing",
        "//reliability:forked_job",
        "//transport:descriptor",
        "@googletest//:gtest",
        "@googletest//:gtest_main",
    ],
)

osc_cc_test(
    name = "sweep_test",
    size = "medium",
    srcs = ["sweep.cc"],
    args = ["--gtest_filter=Quick.*"],
    tags = ["no-sanitizer"],
    deps = [
        ":fuse",
        "//osc",
        "//reliability:forked_job",
        "@googletest//:gtest",
        "@googletest//:gtest_main",
    ],
)
