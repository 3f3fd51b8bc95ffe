load("//tools:build_defs.bzl", "osc_cc_library", "osc_cc_test")

osc_cc_library(
    name = "element",
    srcs = ["element.cc"],
    hdrs = [
        "element.h",
        "element_of.h",
        "half.h",
    ],
    visibility = ["//:above_protocols"],
)

osc_cc_library(
    name = "vector_kernels",
    srcs = ["vector_kernels.cc"],
    hdrs = [
        "operators.h",
        "vector_kernels.h",
    ],
    copts = [
        # Fused multiply-add would make results depend on the instruction set.
        "-ffp-contract=off",
        # For `#pragma omp simd`; it links nothing.
        "-fopenmp-simd",
        # Clang warns of each pair of type and instruction set that has no vector form.
        "-Wno-pass-failed",
    ],
    # Highway has the file include itself once for each instruction set.
    textual_hdrs = ["vector_kernels.cc"],
    deps = [
        ":element",
        "//transport:copy",
        "@highway//:hwy",
    ],
)

osc_cc_library(
    name = "kernels",
    srcs = ["kernels.cc"],
    hdrs = ["kernels.h"],
    copts = ["-ffp-contract=off"],
    visibility = ["//:above_protocols"],
    deps = [
        ":element",
        ":vector_kernels",
        "//transport/layout",
    ],
)

osc_cc_test(
    name = "kernels_test",
    srcs = ["kernels_test.cc"],
    deps = [
        ":kernels",
        ":vector_kernels",
        "@googletest//:gtest",
        "@googletest//:gtest_main",
        "@highway//:hwy",
    ],
)

osc_cc_library(
    name = "accumulate",
    srcs = [
        "accumulator.cc",
        "staged_update.cc",
        "staged_update.h",
        "stripes.cc",
    ],
    hdrs = [
        "accumulator.h",
        "stripes.h",
    ],
    copts = ["-ffp-contract=off"],
    visibility = ["//:above_protocols"],
    deps = [
        ":element",
        ":kernels",
        "//transport:copy",
        "//transport:cpu",
        "//transport:engine",
        "//transport:error",
        "//transport:wire",
        "@abseil-cpp//absl/status",
    ],
)
