load("@rules_shell//shell:sh_test.bzl", "sh_test")
load("//tools:build_defs.bzl", "osc_cc_binary", "osc_cc_library", "version_define")

exports_files([
    "exec_arguments.sh",
    "install.sh",
])

osc_cc_binary(
    name = "oscrun",
    srcs = ["oscrun.cc"],
    visibility = ["//visibility:public"],
    deps = ["//tools/launcher"],
)

osc_cc_library(
    name = "osc_test_main",
    testonly = True,
    srcs = ["osc_test_main.cc"],
    visibility = ["//visibility:public"],
    deps = [
        "//transport/bootstrap",
        "@googletest//:gtest",
    ],
)

osc_cc_binary(
    name = "osc_info",
    srcs = ["osc_info.cc"],
    local_defines = [version_define()],
    visibility = ["//visibility:public"],
    deps = [
        "//osc",
        "//transport:settings",
        "//transport/verbs:connection",
        "@abseil-cpp//absl/cleanup",
        "@abseil-cpp//absl/strings:str_format",
        "@hwloc",
    ],
)

sh_test(
    name = "osc_info_test",
    size = "small",
    srcs = ["osc_info_test.sh"],
    args = ["$(rootpath :osc_info)"],
    data = [":osc_info"],
)

alias(
    name = "osc_bench",
    actual = "//benchmarks:osc_bench",
)

alias(
    name = "dist",
    actual = "//packaging:dist",
    tags = ["manual"],
)
