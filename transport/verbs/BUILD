load("//tools:build_defs.bzl", "osc_cc_library", "osc_cc_test")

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

osc_cc_test(
    name = "verbs_test",
    size = "large",
    srcs = glob(["*_test.cc"]) + ["testing.h"],
    tags = [
        "no-sanitizer",
        "verbs",
    ],
    deps = [
        ":connection",
        ":verbs",
        "//transport:error",
        "//transport/testing:contract",
        "//transport/testing:node",
        "@googletest//:gtest",
        "@googletest//:gtest_main",
    ],
)
