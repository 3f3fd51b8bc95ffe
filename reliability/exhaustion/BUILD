load("//tools:build_defs.bzl", "osc_cc_test")

osc_cc_test(
    name = "exhaustion_test",
    size = "medium",
    srcs = ["exhaustion_test.cc"],
    # The sanitizers need memory and descriptors of their own.
    tags = ["no-sanitizer"],
    deps = [
        "//osc:testing",
        "//reliability:forked_job",
        "//reliability:workload",
        "@googletest//:gtest_main",
    ],
)
