load("//tools:build_defs.bzl", "osc_cc_library")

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
