load("@rules_shell//shell:sh_test.bzl", "sh_test")
load("//tools:build_defs.bzl", "osc_cc_binary", "osc_cc_library", "version_define")

osc_cc_library(
    name = "launcher",
    srcs = [
        "binding.cc",
        "binding.h",
        "gather_server.cc",
        "gather_server.h",
        "job.cc",
        "line_forwarder.cc",
        "line_forwarder.h",
        "options.cc",
    ],
    hdrs = [
        "job.h",
        "options.h",
    ],
    local_defines = [version_define()],
    visibility = ["//tools:__pkg__"],
    deps = [
        "//transport:descriptor",
        "//transport:error",
        "//transport/bootstrap:oscrun_protocol",
        "@abseil-cpp//absl/status:statusor",
        "@abseil-cpp//absl/strings",
        "@hwloc",
    ],
)

osc_cc_binary(
    name = "sample_cases",
    testonly = True,
    srcs = ["sample_cases.cc"],
    deps = [
        "//tools:osc_test_main",
        "//transport/bootstrap",
        "@googletest//:gtest",
    ],
)

sh_test(
    name = "oscrun_test",
    size = "small",
    srcs = ["oscrun_test.sh"],
    args = [
        "$(rootpath //tools:oscrun)",
        "$(rootpath :sample_cases)",
    ],
    data = [
        ":sample_cases",
        "//tools:oscrun",
    ],
)
