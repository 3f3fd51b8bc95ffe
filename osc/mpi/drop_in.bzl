"""Builds the drop-in for one MPI."""

load("//tools:build_defs.bzl", "osc_cc_binary", "osc_cc_library")

_COPTS = [
    # Later MPIs deprecate calls that earlier ones have no replacement for.
    "-Wno-deprecated-declarations",
    "-fno-plt",
    "-fno-semantic-interposition",
]

def drop_in(name, mpi, **kwargs):
    """Declares a libosc_mpi.so, and beside it a libosc_mpi_check.so.

    Args:
      name: The first library's path in this package.
      mpi: The repository of the MPI that they go on top of.
      **kwargs: For all the rules.
    """
    stem = name.removesuffix(".so")
    osc_cc_library(
        name = stem + "_calls",
        srcs = native.glob(["*.cc"]),
        hdrs = native.glob(["*.h"]),
        textual_hdrs = native.glob(["check/*"]),
        alwayslink = True,
        copts = _COPTS,
        visibility = ["//visibility:private"],
        deps = [
            "//accumulate:element",
            "//debug",
            "//osc:core",
            "//osc:layout",
            "//transport:error",
            "//transport:settings",
            "//transport/shm",
            "//transport/tcp",
            "//transport/verbs",
            "@abseil-cpp//absl/container:inlined_vector",
            "@abseil-cpp//absl/container:node_hash_map",
            "@abseil-cpp//absl/status",
            "@abseil-cpp//absl/status:statusor",
            mpi + "//:mpi",
        ],
        **kwargs
    )
    for path, source in {name: "check/absent.cc", stem + "_check.so": "check/unit.cc"}.items():
        osc_cc_binary(
            name = path,
            srcs = [source],
            additional_linker_inputs = ["exports.lds"],
            copts = _COPTS,
            linkopts = [
                "-ldl",
                "-Wl,-soname," + path.split("/")[-1],
                "-Wl,--version-script=$(location exports.lds)",
                "-Wl,-z,defs",
            ],
            linkshared = True,
            deps = [
                stem + "_calls",
                "//debug",
                mpi + "//:mpi",
            ],
            **kwargs
        )
