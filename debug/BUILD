load("//tools:build_defs.bzl", "osc_cc_library")

UNITS = [
    "check/unit.cc",
    "unit.cc",
]

# The race checker, hang diagnosis, the trace and the statistics.
osc_cc_library(
    name = "debug",
    srcs = UNITS,
    hdrs = glob([
        "*.h",
        "check/*.h",
    ]),
    textual_hdrs = glob(
        [
            "*.cc",
            "check/*.cc",
        ],
        exclude = UNITS,
    ),
    visibility = [
        ":__subpackages__",
        "//osc:__subpackages__",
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
        "@abseil-cpp//absl/functional:function_ref",
        "@abseil-cpp//absl/hash",
        "@abseil-cpp//absl/status",
        "@abseil-cpp//absl/status:statusor",
        "@abseil-cpp//absl/strings",
        "@abseil-cpp//absl/strings:str_format",
    ],
)
