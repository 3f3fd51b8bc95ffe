load("//tools:build_defs.bzl", "osc_cc_library")

# The race checker, hang diagnosis, the trace and the statistics.
osc_cc_library(
    name = "debug",
    srcs = glob(["*.cc"]),
    hdrs = glob(["*.h"]),
    visibility = [
        ":__subpackages__",
        "//osc:__pkg__",
    ],
    deps = [
        "//accumulate:element",
        "//sync",
        "//sync:modes",
        "//transport",
        "//transport:cpu",
        "//transport:descriptor",
        "//transport:engine",
        "//transport:error",
        "//transport:settings",
        "//transport:wire",
        "//transport/bootstrap",
        "//transport/layout",
        "@abseil-cpp//absl/container:flat_hash_map",
        "@abseil-cpp//absl/container:inlined_vector",
        "@abseil-cpp//absl/functional:function_ref",
        "@abseil-cpp//absl/status",
        "@abseil-cpp//absl/status:statusor",
        "@abseil-cpp//absl/strings",
        "@abseil-cpp//absl/strings:str_format",
    ],
)
