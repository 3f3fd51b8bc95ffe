load("//tools:build_defs.bzl", "osc_cc_library", "osc_cc_test")

osc_cc_library(
    name = "layout",
    srcs = ["layout.cc"],
    hdrs = ["layout.h"],
    visibility = ["//visibility:public"],
    deps = [
        "//accumulate:element",
        "//transport:error",
        "//transport/layout",
        "@abseil-cpp//absl/status:statusor",
        "@abseil-cpp//absl/strings",
    ],
)

osc_cc_test(
    name = "layout_test",
    srcs = ["layout_test.cc"],
    deps = [
        ":layout",
        "//transport:error",
        "//transport/layout",
        "@googletest//:gtest",
        "@googletest//:gtest_main",
    ],
)
