load("//tools:build_defs.bzl", "osc_cc_binary", "osc_cc_library", "version_define")

package(default_visibility = ["//benchmarks:__pkg__"])

# Otherwise a short loop's speed depends on where it happens to lie.
ALIGNED = ["-falign-loops=64"]

osc_cc_library(
    name = "workloads",
    srcs = [
        "meter.cc",
        "serve.cc",
        "spec.cc",
        "transfer_data.cc",
    ],
    hdrs = [
        "lifecycle.h",
        "meter.h",
        "serve.h",
        "spec.h",
        "transfer.h",
        "transfer_data.h",
    ],
    linkopts = ["-pthread"],
    local_defines = [version_define()],
)

# Bare code gets the vectors that a user's own loops would.
osc_cc_library(
    name = "bare",
    srcs = ["bare.cc"],
    hdrs = ["bare.h"],
    copts = ALIGNED + ["-O3"],
    deps = [
        ":osc_window",
        ":workloads",
    ],
)

osc_cc_library(
    name = "osc_window",
    srcs = ["osc_window.cc"],
    hdrs = ["osc_window.h"],
    deps = [
        ":workloads",
        "//osc",
    ],
)

osc_cc_binary(
    name = "osc_worker",
    srcs = ["osc_worker.cc"],
    copts = ALIGNED,
    deps = [
        ":bare",
        ":osc_window",
        ":workloads",
    ],
)

# `mpi_worker` is for the MPI that --repo_env=MPICC names.
[osc_cc_binary(
    name = mpi + "_worker",
    srcs = [
        "mpi_window.h",
        "mpi_worker.cc",
        "programs.cc",
        "programs.h",
    ],
    # MPICH's MPI_STATUSES_IGNORE looks to GCC like an array of no elements.
    copts = ALIGNED + [
        "-Wno-stringop-overflow",
        "-Wno-unknown-warning-option",
    ],
    linkopts = ["-ldl"],
    tags = ["manual"] if mpi == "mpi" else [],
    deps = [
        ":workloads",
        "@%s//:mpi" % mpi,
    ],
) for mpi in [
    "mpi",
    "mpich",
    "openmpi",
]]
