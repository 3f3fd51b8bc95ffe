load("@protobuf//bazel:cc_proto_library.bzl", "cc_proto_library")
load("@protobuf//bazel:proto_library.bzl", "proto_library")
load("@rules_shell//shell:sh_test.bzl", "sh_test")
load("//tools:build_defs.bzl", "osc_cc_binary")
load("//tools/guest:tags.bzl", "VERBS_TAGS")

package(default_visibility = [":__subpackages__"])

proto_library(
    name = "schema_proto",
    srcs = glob(["*.proto"]),
)

cc_proto_library(
    name = "schema",
    deps = [":schema_proto"],
)

filegroup(
    name = "data",
    srcs = glob([
        "failures/*.textproto",
        "matrix/*.textproto",
    ]),
)

osc_cc_binary(
    name = "report",
    data = [
        ":data",
        "//conformance/testee:testees",
        "//tools:oscrun",
    ],
    visibility = ["//visibility:public"],
    deps = ["//conformance/runner:main"],
)

# Both run on shm, tcp and mixed, unless a --config names one of them.
sh_test(
    name = "matrix_test",
    size = "large",
    srcs = ["//tools:exec_arguments.sh"],
    args = ["$(rootpath :report)"],
    data = [":report"],
    tags = ["no-sanitizer"],
)

# For the sanitizers. Their allocators make the resource cases meaningless.
sh_test(
    name = "sample_test",
    size = "medium",
    srcs = ["//tools:exec_arguments.sh"],
    args = [
        "$(rootpath :report)",
        "--shard=1/23",
        "--filter=-window-churn,-many-windows",
    ],
    data = [":report"],
)

CROSSWISE = ["--testee=conformance/crosswise_testee.sh"]

TWO_DEVICES = {"RXE_DEVICES": "2"}

LOSSY = TWO_DEVICES | {
    "OSC_VERBS_RESEND_MS": "60",
    "RXE_NETEM": "delay 1ms loss 1%",
}

NIC = {"OSC_ATOMICS": "nic"}

MIXED = ["--transport=shm+verbs"]

DROP_IN = {mpi: "//osc/mpi:%s/libosc_mpi.so" % mpi for mpi in [
    "mpich",
    "openmpi",
]}

# The host MPI keeps to shared memory, which leaves the device to osc.
HOST_MPI = {
    "OMPI_MCA_btl": "self,vader",
    "OMPI_MCA_mpi_yield_when_idle": "1",
    "OMPI_MCA_pml": "ob1",
    "UCX_TLS": "self,sm",
}

# Name -> the runner's arguments, and the environment.
ON_VERBS = {
    "cpu": ([], {}),
    "lossy_cpu": (CROSSWISE, LOSSY),
    "lossy_nic": (
        CROSSWISE,
        LOSSY | NIC,
    ),
    "mixed_cpu": (MIXED, {}),
    "mixed_nic": (MIXED, NIC),
    "nic": ([], NIC),
    "two_devices": (CROSSWISE, TWO_DEVICES),
} | {mpi: (
    [
        "--implementation=" + mpi,
        "--preload=$(rootpath %s)" % library,
        "--max_ranks=2",
    ],
    HOST_MPI,
) for mpi, library in DROP_IN.items()}

# What //... includes. The guest is emulated, so the others are left to .ci/full.
QUICK = [
    "cpu",
    "mixed_nic",
]

# Each takes a different sample.
[sh_test(
    name = "verbs_%s_test" % name,
    size = "large",
    srcs = ["//tools:exec_arguments.sh"],
    args = [
        "$(rootpath :report)",
        "--shard=%d/307" % (index + 1),
        "--filter=-window-churn,-many-windows",
        "--max_ranks=4",
        "--timeout=600s",
    ] + args,
    data = [
        "crosswise_testee.sh",
        ":report",
    ] + ([DROP_IN[name]] if name in DROP_IN else []),
    env = env,
    tags = VERBS_TAGS + ([] if name in QUICK else ["manual"]),
) for index, (
    name,
    (args, env),
) in enumerate(ON_VERBS.items())]

test_suite(
    name = "verbs_tests",
    tags = ["manual"],
    tests = ["verbs_%s_test" % name for name in ON_VERBS],
)
