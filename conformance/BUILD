load("@protobuf//bazel:cc_proto_library.bzl", "cc_proto_library")
load("@protobuf//bazel:proto_library.bzl", "proto_library")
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
