load("//tools:build_defs.bzl", "osc_cc_library")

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
    visibility = ["//:__subpackages__"],
    deps = [
        "//transport:error",
        "@abseil-cpp//absl/functional:function_ref",
        "@abseil-cpp//absl/status:statusor",
        "@abseil-cpp//absl/strings",
    ],
)
