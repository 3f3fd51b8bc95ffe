"""C++ rules with this repository's warnings."""

load("@rules_cc//cc:cc_binary.bzl", "cc_binary")
load("@rules_cc//cc:cc_library.bzl", "cc_library")
load("@rules_cc//cc:cc_test.bzl", "cc_test")

# Another module's compiler may know new warnings, and its own tests come through these macros too.
_COPTS = [] if Label("//:BUILD").workspace_root else ["-Wall", "-Wextra", "-Wconversion", "-Werror"]

# Without it, position-independent code cannot inline a function into its own file.
_LIBRARY_COPTS = _COPTS + ["-fno-semantic-interposition"]

def osc_cc_library(name, copts = [], **kwargs):
    cc_library(name = name, copts = _LIBRARY_COPTS + copts, **kwargs)

def osc_cc_binary(name, copts = [], **kwargs):
    cc_binary(name = name, copts = _COPTS + copts, **kwargs)

def osc_cc_test(name, copts = [], size = "small", **kwargs):
    cc_test(name = name, copts = _COPTS + copts, size = size, **kwargs)

# buildifier: disable=unnamed-macro
def version_define():
    return 'OSC_VERSION=\\"%s\\"' % (native.module_version() or "unversioned")
