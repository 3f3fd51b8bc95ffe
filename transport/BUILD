load("//tools:build_defs.bzl", "osc_cc_library")

osc_cc_library(
    name = "error",
    srcs = ["error.cc"],
    hdrs = ["error.h"],
    visibility = ["//visibility:public"],
    deps = [
        "@abseil-cpp//absl/status",
        "@abseil-cpp//absl/status:statusor",
        "@abseil-cpp//absl/strings",
        "@abseil-cpp//absl/strings:cord",
    ],
)

osc_cc_library(
    name = "descriptor",
    hdrs = ["descriptor.h"],
    visibility = ["//:__subpackages__"],
)

osc_cc_library(
    name = "settings",
    srcs = ["settings.cc"],
    hdrs = ["settings.h"],
    visibility = ["//:__subpackages__"],
    deps = [
        ":error",
        "@abseil-cpp//absl/status",
        "@abseil-cpp//absl/strings",
    ],
)

osc_cc_library(
    name = "transport",
    srcs = ["transport.cc"],
    hdrs = ["transport.h"],
    visibility = ["//visibility:public"],
    deps = [
        ":error",
        "@abseil-cpp//absl/status",
        "@abseil-cpp//absl/status:statusor",
    ],
)
