load("//tools:build_defs.bzl", "osc_cc_library", "osc_cc_test")

osc_cc_library(
    name = "layout",
    srcs = [
        "cursor.cc",
        "cursor.h",
        "details.h",
        "encoding.cc",
        "pattern.cc",
        "shape.cc",
    ],
    hdrs = [
        "pattern.h",
        "shape.h",
    ],
    copts = [
        # A wide load of two fields that were just stored stalls for longer than a small copy takes.
        "-fno-tree-slp-vectorize",
    ],
    visibility = ["//:__subpackages__"],
    deps = [
        "//transport:copy",
        "//transport:error",
        "@abseil-cpp//absl/container:inlined_vector",
        "@abseil-cpp//absl/functional:function_ref",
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
        "@googletest//:gtest",
        "@googletest//:gtest_main",
    ],
)
