load(":drop_in.bzl", "drop_in")

package(default_visibility = ["//visibility:public"])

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
