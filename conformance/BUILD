load("@protobuf//bazel:cc_proto_library.bzl", "cc_proto_library")
load("@protobuf//bazel:proto_library.bzl", "proto_library")
load("@rules_shell//shell:sh_test.bzl", "sh_test")
load("//tools:build_defs.bzl", "osc_cc_binary")

package(default_visibility = [":__subpackages__"])

proto_library(
    name = "schema_proto",
    srcs = glob(["*.proto"]),
)

cc_proto_library(
    name = "schema",
    deps = [":schema_proto"],
)

filegroup(
    name = "data",
    srcs = glob([
        "failures/*.textproto",
        "matrix/*.textproto",
    ]),
)

osc_cc_binary(
    name = "report",
    data = [
        ":data",
        "//conformance/testee:testees",
        "//tools:oscrun",
    ],
    visibility = ["//visibility:public"],
    deps = ["//conformance/runner:main"],
)

# Both run on shm, tcp and mixed, unless a --config names one of them.
sh_test(
    name = "matrix_test",
    size = "large",
    srcs = ["//tools:exec_arguments.sh"],
    args = ["$(rootpath :report)"],
    data = [":report"],
    tags = ["no-sanitizer"],
)

# For the sanitizers. Their allocators make the resource cases meaningless.
sh_test(
    name = "sample_test",
    size = "medium",
    srcs = ["//tools:exec_arguments.sh"],
    args = [
        "$(rootpath :report)",
        "--shard=1/23",
        "--filter=-window-churn,-many-windows",
    ],
    data = [":report"],
)
