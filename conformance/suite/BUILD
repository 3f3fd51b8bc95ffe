load("//tools:build_defs.bzl", "osc_cc_library", "osc_cc_test")

osc_cc_library(
    name = "suite",
    srcs = [
        "covering.cc",
        "matrix.cc",
        "random_program.cc",
        "text_file.cc",
    ],
    hdrs = glob(["*.h"]),
    visibility = ["//conformance:__subpackages__"],
    deps = [
        "//conformance:schema",
        "//conformance/model:plan",
        "@abseil-cpp//absl/status:statusor",
        "@abseil-cpp//absl/strings",
        "@protobuf",
    ],
)

osc_cc_test(
    name = "matrix_test",
    srcs = ["matrix_test.cc"],
    data = ["//conformance:data"],
    deps = [
        ":suite",
        "//conformance/model:plan",
        "@googletest//:gtest",
        "@googletest//:gtest_main",
    ],
)
