load("//tools:build_defs.bzl", "osc_cc_library", "osc_cc_test")

osc_cc_library(
    name = "node",
    testonly = True,
    srcs = ["node.cc"],
    hdrs = ["node.h"],
    visibility = ["//transport:__subpackages__"],
    deps = [
        "//transport",
        "//transport:descriptor",
        "//transport/bootstrap:oscrun_protocol",
        "@googletest//:gtest",
    ],
)

osc_cc_test(
    name = "contract_test",
    size = "medium",
    srcs = ["contract_test.cc"],
    deps = [
        ":node",
        "//transport:error",
        "//transport/shm",
        "//transport/tcp",
        "@googletest//:gtest_main",
    ],
)
