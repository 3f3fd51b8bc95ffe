load("@rules_shell//shell:sh_test.bzl", "sh_test")
load("//tools:build_defs.bzl", "osc_cc_binary")

osc_cc_binary(
    name = "programs",
    testonly = True,
    srcs = [
        "hangs.cc",
        "main.cc",
        "mistakes.cc",
        "programs.h",
    ],
    copts = [
        "-O0",
        "-U_FORTIFY_SOURCE",
    ],
    tags = ["no-sanitizer"],
    deps = [
        "//osc",
        "//osc:core",
        "@abseil-cpp//absl/status",
    ],
)

# The programs race on purpose, and one test measures memory.
sh_test(
    name = "tools_test",
    size = "medium",
    srcs = ["//tools:exec_arguments.sh"],
    args = [
        "python3",
        "$(rootpath tools_test.py)",
        "$(rootpath //tools:oscrun)",
        "./$(rootpath :programs)",
    ],
    data = [
        "tools_test.py",
        ":programs",
        "//tools:oscrun",
    ],
    tags = ["no-sanitizer"],
)

# The checker must find nothing in the conformance matrix. `.ci/full race_checker` runs all of it.
sh_test(
    name = "matrix_test",
    size = "medium",
    srcs = ["//tools:exec_arguments.sh"],
    args = [
        "$(rootpath //conformance:report)",
        "--shard=2/23",
        # These bound the heap, in which the checker keeps its records.
        "--filter=-window-churn,-many-windows",
    ],
    data = ["//conformance:report"],
    env = {"OSC_CHECK": "1"},
)
