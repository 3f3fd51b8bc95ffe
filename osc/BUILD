load("//tools:build_defs.bzl", "osc_cc_binary", "osc_cc_library", "osc_cc_test")
load("//tools:job.bzl", "osc_job", "osc_job_test")
load("//tools:osc_test.bzl", "osc_test")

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

osc_cc_test(
    name = "misuse_test",
    srcs = ["misuse_test.cc"],
    deps = [
        ":core",
        "@googletest//:gtest",
        "@googletest//:gtest_main",
    ],
)

osc_cc_binary(
    name = "window_benchmark_bin",
    srcs = ["window_benchmark.cc"],
    # Otherwise a short loop's speed depends on where it happens to lie.
    copts = ["-falign-loops=64"],
    deps = [
        ":osc",
        "@google_benchmark//:benchmark",
    ],
)

osc_job(
    name = "window_benchmark",
    program = ":window_benchmark_bin",
    ranks = 2,
)

# Runs every row briefly, for its checks.
osc_job_test(
    name = "window_benchmark_test",
    args = ["--benchmark_min_time=0.001"],
    program = ":window_benchmark_bin",
    ranks = 2,
    tags = ["no-sanitizer"],
)

# The library with no transport and no PMIx, for programs that choose their own.
osc_cc_library(
    name = "core",
    srcs = [
        "epoch.cc",
        "hints.cc",
        "operations.cc",
        "request.cc",
        "untyped_window.cc",
        "window_state.cc",
        "world.cc",
    ],
    hdrs = [
        "epoch.h",
        "hints.h",
        "osc.h",
        "request.h",
        "untyped_window.h",
        "window.h",
        "window_state.h",
        "world.h",
    ],
    visibility = ["//visibility:public"],
    deps = [
        ":layout",
        "//accumulate",
        "//accumulate:element",
        "//sync",
        "//sync:modes",
        "//transport:engine",
        "//transport:error",
        "//transport/bootstrap",
        "@abseil-cpp//absl/container:flat_hash_map",
        "@abseil-cpp//absl/container:flat_hash_set",
        "@abseil-cpp//absl/status",
        "@abseil-cpp//absl/status:statusor",
        "@abseil-cpp//absl/strings",
    ],
)

osc_cc_library(
    name = "osc",
    hdrs = ["osc.h"],
    visibility = ["//visibility:public"],
    deps = [
        ":core",
        "//transport/bootstrap:pmix",
        "//transport/shm",
        "//transport/tcp",
    ],
)

osc_cc_library(
    name = "testing",
    testonly = True,
    hdrs = ["testing.h"],
    deps = [
        ":osc",
        "@googletest//:gtest",
    ],
)

[osc_test(
    name = name,
    srcs = [name + ".cc"],
    ranks = [
        1,
        2,
        3,
        8,
    ],
    deps = [":testing"],
) for name in [
    "transfer_test",
    "window_test",
]]
