load("//tools:build_defs.bzl", "osc_cc_library", "osc_cc_test")

# Nothing here may depend on the library: the oracle must not share its mistakes.
package(default_visibility = ["//conformance:__subpackages__"])

osc_cc_library(
    name = "plan",
    srcs = [
        "datatype.cc",
        "elements.cc",
        "expression.cc",
        "plan.cc",
    ],
    hdrs = [
        "datatype.h",
        "elements.h",
        "expression.h",
        "plan.h",
    ],
    deps = [
        "//conformance:schema",
        "@abseil-cpp//absl/status:statusor",
        "@abseil-cpp//absl/strings",
    ],
)

osc_cc_library(
    name = "oracle",
    srcs = [
        "oracle.cc",
        "serial_order.cc",
    ],
    hdrs = [
        "oracle.h",
        "serial_order.h",
    ],
    deps = [
        ":plan",
        "//conformance:schema",
        "@abseil-cpp//absl/status:statusor",
        "@abseil-cpp//absl/strings",
    ],
)

osc_cc_test(
    name = "oracle_test",
    srcs = ["oracle_test.cc"],
    deps = [
        ":oracle",
        ":plan",
        "@googletest//:gtest",
        "@googletest//:gtest_main",
        "@protobuf",
    ],
)
