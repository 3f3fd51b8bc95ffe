load("@rules_shell//shell:sh_test.bzl", "sh_test")
load("//tools:build_defs.bzl", "osc_cc_binary")

exports_files(["launch.sh"])

# Debian's MPIs, and for each the other one.
OTHER = {
    "mpich": "openmpi",
    "openmpi": "mpich",
}

# The sandbox gives each test a network that holds only loopback.
TAGS = [
    "block-network",
    "no-sanitizer",
]

[osc_cc_binary(
    name = mpi + "_cases",
    testonly = True,
    srcs = [
        "cases.h",
        "datatypes.c",
        "handles.c",
        "main.c",
        "requests.c",
    ],
    copts = [
        "-O0",
        "-U_FORTIFY_SOURCE",
        "-Wno-deprecated-declarations",
    ],
    tags = [] if mpi in OTHER else ["manual"],
    deps = ["@%s//:mpi" % mpi],
) for mpi in OTHER.keys() + ["mpi"]]

[sh_test(
    name = mpi + "_test",
    size = "medium",
    srcs = ["drop_in_test.sh"],
    args = [
        "$(rootpath //osc/mpi:%s/libosc_mpi.so)" % mpi,
        "$(rootpath :%s_cases)" % mpi,
        "mpiexec." + mpi,
        "mpifort." + mpi,
        "$(rootpath :%s_cases)" % other,
    ],
    data = [
        "bindings.F90",
        "launch.sh",
        ":mpich_cases",
        ":openmpi_cases",
        "//osc/mpi:%s/libosc_mpi.so" % mpi,
    ],
    tags = TAGS,
) for mpi, other in OTHER.items()]

[osc_cc_binary(
    name = mpi + "_ordering",
    testonly = True,
    srcs = ["ordering.c"],
    deps = ["@%s//:mpi" % mpi],
) for mpi in OTHER]

[sh_test(
    name = mpi + "_debugging_test",
    size = "medium",
    srcs = ["debugging_test.sh"],
    args = [
        "$(rootpath //osc/mpi:%s/libosc_mpi.so)" % mpi,
        "$(rootpath //osc/mpi:%s/libosc_mpi_check.so)" % mpi,
        "$(rootpath :%s_ordering)" % mpi,
        "mpiexec." + mpi,
    ],
    data = [
        "launch.sh",
        ":%s_ordering" % mpi,
        "//osc/mpi:%s/libosc_mpi.so" % mpi,
        "//osc/mpi:%s/libosc_mpi_check.so" % mpi,
    ],
    tags = TAGS,
) for mpi in OTHER]

# For the MPI that MPICC names. Give its mpiexec and mpifort with --test_arg.
sh_test(
    name = "mpi_test",
    size = "medium",
    srcs = ["drop_in_test.sh"],
    args = [
        "$(rootpath //osc/mpi:libosc_mpi.so)",
        "$(rootpath :mpi_cases)",
    ],
    data = [
        "bindings.F90",
        "launch.sh",
        ":mpi_cases",
        "//osc/mpi:libosc_mpi.so",
    ],
    tags = TAGS + ["manual"],
)

# A sample of the conformance matrix through the drop-in.
[sh_test(
    name = mpi + "_matrix_test",
    size = "medium",
    srcs = ["//tools:exec_arguments.sh"],
    args = [
        "$(rootpath //conformance:report)",
        "--implementation=" + mpi,
        "--preload=$(rootpath //osc/mpi:%s/libosc_mpi.so)" % mpi,
        "--shard=1/29",
    ],
    data = [
        "//conformance:report",
        "//osc/mpi:%s/libosc_mpi.so" % mpi,
    ],
    env = {
        "OMPI_MCA_mpi_yield_when_idle": "1",
        "UCX_NET_DEVICES": "lo",
    },
    tags = TAGS,
) for mpi in OTHER]
