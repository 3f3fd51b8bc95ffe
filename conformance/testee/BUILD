load("@mpi//:defs.bzl", HAS_MPI = "INSTALLED")
load("@mpich//:defs.bzl", HAS_MPICH = "INSTALLED")
load("@openmpi//:defs.bzl", HAS_OPENMPI = "INSTALLED")
load("//tools:build_defs.bzl", "osc_cc_binary", "osc_cc_library")

package(default_visibility = ["//conformance:__subpackages__"])

MPIS = {
    "mpi": HAS_MPI,
    "mpich": HAS_MPICH,
    "openmpi": HAS_OPENMPI,
}

osc_cc_library(
    name = "job_files",
    hdrs = ["job_files.h"],
)

osc_cc_library(
    name = "serve",
    srcs = [
        "interpreter.cc",
        "interpreter.h",
        "interpreter_state.h",
        "meetings.h",
        "resources.cc",
        "resources.h",
        "serve.cc",
    ],
    hdrs = [
        "backend.h",
        "serve.h",
    ],
    linkopts = ["-pthread"],
    deps = [
        ":job_files",
        "//conformance:schema",
        "//conformance/model:plan",
        "@abseil-cpp//absl/strings",
        "@protobuf",
    ],
)

osc_cc_library(
    name = "osc_backend",
    srcs = ["osc_backend.cc"],
    hdrs = ["osc_backend.h"],
    deps = [
        ":serve",
        "//conformance/model:plan",
        "//osc",
        "//osc:core",
        "//osc:layout",
        "//transport:error",
    ],
)

# Link it with a transport of your own to make a testee; conformance_test does.
osc_cc_library(
    name = "osc_main",
    srcs = ["osc_testee.cc"],
    visibility = ["//visibility:public"],
    deps = [
        ":osc_backend",
        ":serve",
    ],
    alwayslink = True,
)

osc_cc_binary(
    name = "osc_testee",
    deps = [":osc_main"],
)

[osc_cc_binary(
    name = mpi + "_testee",
    srcs = [
        "mpi_testee.cc",
        "yield_when_idle.cc",
    ],
    linkopts = ["-ldl"],
    deps = [
        ":job_files",
        ":serve",
        "//conformance/model:plan",
        "//osc/mpi:mpix",
        "@%s//:mpi" % mpi,
    ],
) for mpi in MPIS]

filegroup(
    name = "testees",
    data = [":osc_testee"] + [mpi + "_testee" for mpi in MPIS if MPIS[mpi]],
)
