load("//tools:build_defs.bzl", "osc_cc_library", "osc_cc_test")
load("//tools/guest:tags.bzl", "VERBS_TAGS")

osc_cc_library(
    name = "verbs",
    srcs = ["verbs.cc"],
    visibility = ["//visibility:public"],
    deps = [
        ":connection",
        "//transport",
        "//transport:descriptor",
        "//transport:error",
        "//transport:wire",
        "@abseil-cpp//absl/container:flat_hash_map",
    ],
    alwayslink = True,
)

osc_cc_library(
    name = "connection",
    srcs = [
        "adapter.cc",
        "connection.cc",
        "library.cc",
        "memory.cc",
        "ports.cc",
        "region.cc",
        "station.cc",
        "witness.cc",
        "work_queue.cc",
    ],
    hdrs = [
        "adapter.h",
        "connection.h",
        "library.h",
        "memory.h",
        "ports.h",
        "protocol.h",
        "region.h",
        "station.h",
        "witness.h",
        "work_queue.h",
    ],
    linkopts = ["-ldl"],
    visibility = ["//tools:__pkg__"],
    deps = [
        "//transport",
        "//transport:descriptor",
        "//transport:error",
        "//transport:settings",
        "//transport:wire",
        "@abseil-cpp//absl/cleanup",
        "@abseil-cpp//absl/container:flat_hash_map",
        "@abseil-cpp//absl/container:inlined_vector",
        "@abseil-cpp//absl/status",
        "@abseil-cpp//absl/status:statusor",
        "@abseil-cpp//absl/strings",
        "@hwloc",
        "@libibverbs",
    ],
)

osc_cc_library(
    name = "spy",
    testonly = True,
    hdrs = ["spy.h"],
    visibility = ["//tools/guest:__pkg__"],
    deps = [
        ":connection",
        "//transport:error",
    ],
)

osc_cc_test(
    name = "verbs_test",
    size = "large",
    srcs = [
        "device_test.cc",
        "region_test.cc",
        "testing.h",
    ],
    # //tools/guest:devices_test runs those.
    args = ["--gtest_filter=-TwoDevices.*"],
    tags = VERBS_TAGS,
    visibility = ["//tools/guest:__pkg__"],
    deps = [
        ":connection",
        ":spy",
        ":verbs",
        "//transport:descriptor",
        "//transport:error",
        "//transport/testing:contract",
        "//transport/testing:node",
        "@googletest//:gtest",
        "@googletest//:gtest_main",
    ],
)
