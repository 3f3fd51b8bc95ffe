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

# Checks each transport that is linked with it.
osc_cc_library(
    name = "contract",
    testonly = True,
    srcs = ["contract_test.cc"],
    visibility = ["//visibility:public"],
    deps = [
        ":node",
        "//transport:error",
        "@googletest//:gtest",
    ],
    alwayslink = True,
)

osc_cc_test(
    name = "contract_test",
    size = "medium",
    deps = [
        ":contract",
        "//transport/shm",
        "//transport/tcp",
        "@googletest//:gtest_main",
    ],
)
