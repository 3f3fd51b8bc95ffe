load("//tools:build_defs.bzl", "osc_cc_library")
load("//tools:osc_test.bzl", "osc_test")

osc_cc_library(
    name = "bootstrap",
    srcs = ["bootstrap.cc"],
    hdrs = [
        "bootstrap.h",
        "launcher.h",
    ],
    visibility = ["//visibility:public"],
    deps = [
        ":oscrun_protocol",
        "//transport:error",
        "@abseil-cpp//absl/status:statusor",
        "@abseil-cpp//absl/strings",
    ],
)

osc_cc_library(
    name = "oscrun_protocol",
    srcs = ["oscrun_protocol.cc"],
    hdrs = ["oscrun_protocol.h"],
    visibility = [
        "//tools:__subpackages__",
        "//transport/testing:__pkg__",
    ],
)

osc_cc_library(
    name = "pmix",
    srcs = ["pmix.cc"],
    visibility = ["//visibility:public"],
    deps = [
        ":bootstrap",
        "//transport:error",
        "@abseil-cpp//absl/strings",
        "@pmix",
    ],
    alwayslink = True,
)

osc_test(
    name = "bootstrap_test",
    srcs = ["bootstrap_test.cc"],
    ranks = [
        1,
        8,
    ],
    deps = [":bootstrap"],
)
