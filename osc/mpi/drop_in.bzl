"""Builds the drop-in for one MPI."""

load("//tools:build_defs.bzl", "osc_cc_binary")

def drop_in(name, mpi, **kwargs):
    """Declares a libosc_mpi.so.

    Args:
      name: The library's path in this package.
      mpi: The repository of the MPI that it goes on top of.
      **kwargs: For cc_binary.
    """
    osc_cc_binary(
        name = name,
        srcs = native.glob(["*.cc", "*.h"]),
        additional_linker_inputs = ["exports.lds"],
        copts = [
            # Later MPIs deprecate calls that earlier ones have no replacement for.
            "-Wno-deprecated-declarations",
            "-fno-plt",
            "-fno-semantic-interposition",
        ],
        linkopts = [
            "-ldl",
            "-Wl,-soname,libosc_mpi.so",
            "-Wl,--version-script=$(location exports.lds)",
            "-Wl,-z,defs",
        ],
        linkshared = True,
        deps = [
            "//accumulate:element",
            "//osc:core",
            "//osc:layout",
            "//transport:error",
            "//transport:settings",
            "//transport/shm",
            "//transport/tcp",
            "//transport/verbs",
            "@abseil-cpp//absl/container:inlined_vector",
            "@abseil-cpp//absl/status",
            "@abseil-cpp//absl/status:statusor",
            mpi + "//:mpi",
        ],
        **kwargs
    )
