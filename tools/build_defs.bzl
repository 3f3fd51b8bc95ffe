"""C++ rules with this repository's language standards and warnings."""

load("@rules_cc//cc:cc_binary.bzl", "cc_binary")
load("@rules_cc//cc:cc_library.bzl", "cc_library")
load("@rules_cc//cc:cc_test.bzl", "cc_test")

# Another module's compiler may know new warnings, and its own tests come through these macros too.
_COPTS = [] if Label("//:BUILD").workspace_root else ["-Wall", "-Wextra", "-Wconversion", "-Werror"]

# Without it, position-independent code cannot inline a function into its own file.
_LIBRARY_COPTS = _COPTS + ["-fno-semantic-interposition"]

# Another module's targets keep the standard that it chose; the public headers need only C++20.
def _standards():
    ours = native.package_relative_label(":BUILD").workspace_root == Label("//:BUILD").workspace_root
    return {"conlyopts": ["-std=c23"], "cxxopts": ["-std=c++23"]} if ours else {}

def osc_cc_library(name, copts = [], **kwargs):
    cc_library(name = name, copts = _LIBRARY_COPTS + copts, **(_standards() | kwargs))

def osc_cc_binary(name, copts = [], **kwargs):
    cc_binary(name = name, copts = _COPTS + copts, **(_standards() | kwargs))

def osc_cc_test(name, copts = [], size = "small", **kwargs):
    cc_test(name = name, copts = _COPTS + copts, size = size, **(_standards() | kwargs))

# buildifier: disable=unnamed-macro
def version_define():
    return 'OSC_VERSION=\\"%s\\"' % (native.module_version() or "unversioned")
