"""Bazel 7's own CcInfo."""

load(":native.bzl", "NativeCcInfo")

CcInfo = NativeCcInfo
