# For Bazel 7 without Bzlmod (--noenable_bzlmod --enable_workspace), on host libraries.
workspace(name = "osc")

load("//tools:workspace.bzl", "osc_dependencies")

osc_dependencies()
