load("//tools:build_defs.bzl", "osc_cc_binary", "osc_cc_library")

osc_cc_library(
    name = "support",
    testonly = True,
    srcs = ["coverage.cc"],
    hdrs = [
        "coverage.h",
        "seeds.h",
    ],
    linkopts = ["-Wl,--wrap=__sanitizer_cov_trace_pc"],
    tags = ["manual"],
)

# fuzz.sh builds these, and adds libFuzzer.
osc_cc_binary(
    name = "layout_fuzzer",
    testonly = True,
    srcs = ["layout_fuzzer.cc"],
    tags = ["manual"],
    deps = [
        ":support",
        "//transport/layout",
    ],
)

osc_cc_binary(
    name = "frame_fuzzer",
    testonly = True,
    srcs = [
        "frame_fuzzer.cc",
        "pair.cc",
        "pair.h",
    ],
    copts = [
        "-O0",
        "-U_FORTIFY_SOURCE",
    ],
    tags = ["manual"],
    deps = [
        ":support",
        "//osc:core",
        "//transport",
        "//transport:engine",
    ],
)
