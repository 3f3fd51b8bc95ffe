load("//tools:build_defs.bzl", "osc_cc_library")

osc_cc_library(
    name = "shm",
    srcs = [
        "heap.cc",
        "heap.h",
        "memfd.cc",
        "memfd.h",
        "regions.cc",
        "regions.h",
        "ring.cc",
        "ring.h",
        "shm.cc",
    ],
    visibility = ["//visibility:public"],
    deps = [
        "//transport",
        "//transport:copy",
        "//transport:cpu",
        "//transport:descriptor",
        "//transport:error",
        "//transport:settings",
        "//transport:wire",
        "@abseil-cpp//absl/container:btree",
        "@abseil-cpp//absl/container:flat_hash_map",
        "@abseil-cpp//absl/functional:function_ref",
        "@abseil-cpp//absl/status:statusor",
        "@abseil-cpp//absl/strings",
    ],
    alwayslink = True,
)
