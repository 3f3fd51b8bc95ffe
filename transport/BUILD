load("//tools:build_defs.bzl", "osc_cc_library", "osc_cc_test")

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

osc_cc_library(
    name = "cpu",
    hdrs = ["cpu.h"],
    visibility = ["//:__subpackages__"],
)

osc_cc_library(
    name = "copy",
    hdrs = ["copy.h"],
    visibility = ["//:__subpackages__"],
)

osc_cc_library(
    name = "wire",
    hdrs = ["wire.h"],
    visibility = ["//:__subpackages__"],
)

# Batches, progress and windows' traffic, written once above all transports.
osc_cc_library(
    name = "engine",
    srcs = [
        "chooser.cc",
        "direct.cc",
        "directory.cc",
        "engine.cc",
        "engine_instance.cc",
        "graveyard.cc",
        "lease.cc",
        "link.cc",
        "memory.cc",
        "outbox.cc",
        "port.cc",
        "port_setup.cc",
        "progress_thread.cc",
        "progress_thread.h",
        "regions.cc",
        "route.cc",
        "server.cc",
        "team.cc",
    ],
    hdrs = [
        "access.h",
        "chooser.h",
        "direct.h",
        "directory.h",
        "engine.h",
        "graveyard.h",
        "link.h",
        "mailbox.h",
        "memory.h",
        "outbox.h",
        "port.h",
        "record.h",
        "regions.h",
        "route.h",
        "series.h",
        "server.h",
        "team.h",
    ],
    linkopts = ["-pthread"],
    visibility = [
        "//accumulate:__pkg__",
        "//debug:__pkg__",
        "//osc:__pkg__",
        "//reliability:__subpackages__",
        "//sync:__pkg__",
    ],
    deps = [
        ":copy",
        ":cpu",
        ":descriptor",
        ":error",
        ":settings",
        ":transport",
        ":wire",
        "//transport/bootstrap",
        "//transport/layout",
        "@abseil-cpp//absl/cleanup",
        "@abseil-cpp//absl/container:btree",
        "@abseil-cpp//absl/container:flat_hash_map",
        "@abseil-cpp//absl/container:inlined_vector",
        "@abseil-cpp//absl/container:node_hash_map",
        "@abseil-cpp//absl/functional:function_ref",
        "@abseil-cpp//absl/status",
        "@abseil-cpp//absl/status:statusor",
        "@abseil-cpp//absl/strings",
        "@abseil-cpp//absl/strings:str_format",
        "@hwloc",
    ],
)

[osc_cc_test(
    name = name,
    size = "small",
    srcs = [name + ".cc"],
    deps = [
        "@googletest//:gtest",
        "@googletest//:gtest_main",
    ] + deps,
) for name, deps in {
    "chooser_test": [":engine"],
    "copy_test": [":copy"],
    "regions_test": [
        ":engine",
        ":error",
        "//transport/layout",
    ],
}.items()]
