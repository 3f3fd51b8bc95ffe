load("@rules_shell//shell:sh_test.bzl", "sh_test")
load("//tools:build_defs.bzl", "osc_cc_library", "osc_cc_test")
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

# The library with no transport and no PMIx, for programs that choose their own.
osc_cc_library(
    name = "core",
    srcs = [
        "epoch.cc",
        "hints.cc",
        "notified.cc",
        "operation.h",
        "operations.cc",
        "request.cc",
        "untyped_window.cc",
        "window_state.cc",
        "world.cc",
    ],
    hdrs = [
        "epoch.h",
        "epoch_base.h",
        "hints.h",
        "order.h",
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
        "//debug",
        "//sync",
        "//sync:modes",
        "//transport:copy",
        "//transport:engine",
        "//transport:error",
        "//transport:settings",
        "//transport/bootstrap",
        "@abseil-cpp//absl/container:flat_hash_map",
        "@abseil-cpp//absl/container:flat_hash_set",
        "@abseil-cpp//absl/functional:function_ref",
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
        ":layout",
        "//transport:error",
        "//transport/bootstrap:pmix",
        "//transport/shm",
        "//transport/tcp",
        "//transport/verbs",
    ],
)

osc_cc_library(
    name = "testing",
    testonly = True,
    hdrs = ["testing.h"],
    visibility = ["//:__subpackages__"],
    deps = [
        ":osc",
        "@googletest//:gtest",
    ],
)

[osc_test(
    name = name,
    size = "medium",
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

osc_test(
    name = "notified_test",
    size = "medium",
    srcs = ["notified_test.cc"],
    ranks = [
        2,
        3,
    ],
    deps = [":testing"],
)

osc_test(
    name = "failure_test",
    srcs = ["failure_test.cc"],
    args = ["--gtest_filter=-DeathTest.*"],
    ranks = 2,
    deps = [
        ":testing",
        "//transport:engine",
        "//transport:wire",
    ],
)

# Binaries from above, on other paths and in jobs of their own.
[sh_test(
    name = name,
    size = "medium",
    srcs = ["//tools:exec_arguments.sh"],
    args = [
        "$(rootpath //tools:oscrun)",
        options,
        "./$(rootpath :%s_bin)" % test,
        "--gtest_filter=" + cases,
    ],
    data = [
        ":%s_bin" % test,
        "//tools:oscrun",
    ],
    env = env,
) for name, test, cases, options, env in [
    (
        "transfer_test_ring_only",
        "transfer_test",
        "*",
        "-n 3",
        {"OSC_SHM_DIRECT": "0"},
    ),
    (
        "transfer_test_without_progress_thread",
        "transfer_test",
        "-*WhileBothEndsCompute*",
        "-n 3",
        {"OSC_PROGRESS": "off"},
    ),
] + [(
    "death_test_%s_%s_hosts" % (
        case,
        hosts,
    ),
    "failure_test",
    "DeathTest." + case,
    "-n 4 --hosts=" + hosts,
    {},
) for case in [
    "Fence",
    "LockHolder",
    "StripeHolder",
    "Creation",
] for hosts in [
    "1",
    "2",
    "4",
]]]
