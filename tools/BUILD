load("//tools:build_defs.bzl", "osc_cc_binary", "osc_cc_library")

exports_files(["exec_arguments.sh"])

osc_cc_binary(
    name = "oscrun",
    srcs = ["oscrun.cc"],
    visibility = ["//visibility:public"],
    deps = ["//tools/launcher"],
)

osc_cc_library(
    name = "osc_test_main",
    testonly = True,
    srcs = ["osc_test_main.cc"],
    visibility = ["//visibility:public"],
    deps = [
        "//transport/bootstrap",
        "@googletest//:gtest",
    ],
)
