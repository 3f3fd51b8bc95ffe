load("//tools:build_defs.bzl", "osc_cc_library", "osc_cc_test")

osc_cc_library(
    name = "tcp",
    srcs = ["tcp.cc"],
    visibility = ["//visibility:public"],
    deps = [
        ":connector",
        "//transport",
        "//transport:error",
        "//transport:settings",
        "@abseil-cpp//absl/strings",
    ],
    alwayslink = True,
)

osc_cc_library(
    name = "connector",
    srcs = [
        "connector.cc",
        "dialer.cc",
        "endpoint.cc",
        "handshake.cc",
        "listener.cc",
        "socket.cc",
    ],
    hdrs = [
        "connector.h",
        "dialer.h",
        "endpoint.h",
        "handshake.h",
        "listener.h",
        "socket.h",
    ],
    deps = [
        "//transport",
        "//transport:descriptor",
        "//transport:error",
        "//transport:settings",
        "@abseil-cpp//absl/status:statusor",
        "@abseil-cpp//absl/strings",
    ],
)

osc_cc_test(
    name = "tcp_test",
    size = "medium",
    srcs = ["tcp_test.cc"],
    deps = [
        ":connector",
        ":tcp",
        "//transport/testing:node",
        "@googletest//:gtest",
        "@googletest//:gtest_main",
    ],
)
