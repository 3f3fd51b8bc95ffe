load("//tools:build_defs.bzl", "osc_cc_library")
load(":drop_in.bzl", "drop_in")

package(default_visibility = ["//visibility:public"])

# The header of the MPIX_ calls. Whoever includes it brings their own MPI.
osc_cc_library(
    name = "mpix",
    textual_hdrs = ["mpix.h"],
)

# For the MPI that --repo_env=MPICC names. Wildcards leave it out, as it repeats one of those below.
drop_in(
    name = "libosc_mpi.so",
    mpi = "@mpi",
    tags = ["manual"],
)

[drop_in(
    name = mpi + "/libosc_mpi.so",
    mpi = "@" + mpi,
) for mpi in [
    "mpich",
    "openmpi",
]]
