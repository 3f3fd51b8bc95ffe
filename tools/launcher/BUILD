load("//tools:build_defs.bzl", "osc_cc_library")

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
    local_defines = ['OSC_VERSION=\\"%s\\"' % (module_version() or "unversioned")],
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
