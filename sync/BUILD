load("//tools:build_defs.bzl", "osc_cc_library", "osc_cc_test")

osc_cc_library(
    name = "modes",
    hdrs = ["modes.h"],
    visibility = ["//:above_protocols"],
)

osc_cc_library(
    name = "sync",
    srcs = [
        "lock_attempt.cc",
        "locks.cc",
        "nic_locks.cc",
        "nic_word.cc",
        "nic_word.h",
        "notifications.cc",
        "signals.cc",
        "synchronizer.cc",
        "thread_marks.cc",
    ],
    hdrs = [
        "control.h",
        "lock_attempt.h",
        "locks.h",
        "nic_locks.h",
        "notifications.h",
        "signals.h",
        "standing.h",
        "synchronizer.h",
        "thread_marks.h",
    ],
    visibility = ["//:above_protocols"],
    deps = [
        ":modes",
        "//transport:cpu",
        "//transport:engine",
        "//transport:error",
        "//transport:wire",
        "@abseil-cpp//absl/container:flat_hash_map",
        "@abseil-cpp//absl/container:flat_hash_set",
        "@abseil-cpp//absl/container:inlined_vector",
        "@abseil-cpp//absl/functional:function_ref",
        "@abseil-cpp//absl/status",
        "@abseil-cpp//absl/status:statusor",
        "@abseil-cpp//absl/strings",
    ],
)

osc_cc_test(
    name = "lock_attempt_test",
    srcs = ["lock_attempt_test.cc"],
    deps = [
        ":sync",
        "@googletest//:gtest",
        "@googletest//:gtest_main",
    ],
)
