load("@rules_shell//shell:sh_test.bzl", "sh_test")
load("//tools:build_defs.bzl", "osc_cc_library", "version_define")

package(default_visibility = ["//conformance:__subpackages__"])

osc_cc_library(
    name = "runner",
    srcs = [
        "grade.cc",
        "job.cc",
        "render.cc",
        "subject.cc",
    ],
    hdrs = [
        "grade.h",
        "job.h",
        "render.h",
        "subject.h",
    ],
    deps = [
        "//conformance:schema",
        "//conformance/model:oracle",
        "//conformance/model:plan",
        "//conformance/suite",
        "//conformance/testee:job_files",
        "//transport:error",
        "@abseil-cpp//absl/status:statusor",
        "@abseil-cpp//absl/strings",
        "@abseil-cpp//absl/strings:str_format",
        "@abseil-cpp//absl/time",
        "@protobuf",
    ],
)

osc_cc_library(
    name = "main",
    srcs = [
        "main.cc",
        "options.cc",
        "options.h",
    ],
    local_defines = [version_define()],
    deps = [
        ":runner",
        "//conformance/model:plan",
        "//conformance/suite",
        "//transport:error",
        "@abseil-cpp//absl/flags:config",
        "@abseil-cpp//absl/flags:flag",
        "@abseil-cpp//absl/flags:parse",
        "@abseil-cpp//absl/flags:usage",
        "@abseil-cpp//absl/status:statusor",
        "@abseil-cpp//absl/strings",
        "@abseil-cpp//absl/time",
        "@bazel_tools//tools/cpp/runfiles",
        "@protobuf",
    ],
    alwayslink = True,
)

sh_test(
    name = "report_test",
    size = "small",
    srcs = ["report_test.sh"],
    data = ["//conformance:report"],
)
