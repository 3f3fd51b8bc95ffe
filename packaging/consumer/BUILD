load("@osc//conformance:conformance_test.bzl", "conformance_test")
load("@osc//tools:osc_test.bzl", "osc_test")
load("@rules_cc//cc:cc_library.bzl", "cc_library")
load("@rules_cc//cc:cc_test.bzl", "cc_test")

cc_library(
    name = "datagram",
    srcs = ["datagram.cc"],
    deps = [
        "@abseil-cpp//absl/status",
        "@abseil-cpp//absl/status:statusor",
        "@osc//transport",
        "@osc//transport:error",
    ],
    alwayslink = True,
)

cc_test(
    name = "contract_test",
    deps = [
        ":datagram",
        "@googletest//:gtest_main",
        "@osc//transport/testing:contract",
    ],
)

conformance_test(
    name = "matrix_test",
    transport = "datagram",
    deps = [":datagram"],
)

# The whole library, and the core with one transport of osc's or of this module's.
[osc_test(
    name = name,
    srcs = ["ring_test.cc"],
    env = {"EXPECTED_ROUTE": route},
    ranks = [
        2,
        3,
    ],
    deps = deps + ["@googletest//:gtest"],
) for name, route, deps in [
    (
        "whole_test",
        "shm",
        ["@osc//osc"],
    ),
    (
        "tcp_only_test",
        "tcp",
        [
            "@osc//osc:core",
            "@osc//transport/tcp",
        ],
    ),
    (
        "datagram_only_test",
        "datagram",
        [
            ":datagram",
            "@osc//osc:core",
        ],
    ),
]]

cc_test(
    name = "parts_test",
    srcs = ["parts_test.cc"],
    deps = [
        "@googletest//:gtest",
        "@googletest//:gtest_main",
        "@osc//accumulate",
        "@osc//accumulate:kernels",
        "@osc//sync",
    ],
)

# consumer_test.sh expects this not to build.
cc_library(
    name = "intruder",
    tags = ["manual"],
    deps = ["@osc//transport:engine"],
)
