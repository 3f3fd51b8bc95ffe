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

LOSSY = TWO_DEVICES | {"RXE_NETEM": "delay 1ms loss 1%"}

NIC = {"OSC_ATOMICS": "nic"}

# Samples for --config=verbs, each of different cases. --test_arg=--shard=1/1 gives the whole matrix.
[sh_test(
    name = "verbs_%s_test" % name,
    size = "large",
    srcs = ["//tools:exec_arguments.sh"],
    args = [
        "$(rootpath :report)",
        "--shard=" + shard,
        # The guest is emulated.
        "--timeout=300s",
    ] + args,
    data = [
        "crosswise_testee.sh",
        ":report",
    ],
    env = env,
    tags = VERBS_TAGS,
) for name, shard, args, env in [
    ("cpu", "1/101", ["--transport=verbs,shm+verbs"], {}),
    ("nic", "2/101", ["--transport=verbs,shm+verbs"], NIC),
    ("two_devices", "3/101", CROSSWISE, TWO_DEVICES),
    ("lossy_cpu", "4/101", CROSSWISE, LOSSY),
    ("lossy_nic", "5/101", CROSSWISE, LOSSY | NIC),
]]

# The host MPI keeps to shared memory, which leaves the device to osc.
[sh_test(
    name = "verbs_%s_test" % mpi,
    size = "large",
    srcs = ["//tools:exec_arguments.sh"],
    args = [
        "$(rootpath :report)",
        "--implementation=" + mpi,
        "--preload=$(rootpath //osc/mpi:%s/libosc_mpi.so)" % mpi,
        "--shard=" + shard,
        "--max_ranks=2",
        "--timeout=300s",
    ],
    data = [
        ":report",
        "//osc/mpi:%s/libosc_mpi.so" % mpi,
    ],
    env = {
        "OMPI_MCA_btl": "self,vader",
        "OMPI_MCA_mpi_yield_when_idle": "1",
        "OMPI_MCA_pml": "ob1",
        "UCX_TLS": "self,sm",
    },
    tags = VERBS_TAGS,
) for mpi, shard in [
    ("mpich", "6/101"),
    ("openmpi", "7/101"),
]]
