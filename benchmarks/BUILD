load("@mpich//:defs.bzl", HAS_MPICH = "INSTALLED")
load("@openmpi//:defs.bzl", HAS_OPENMPI = "INSTALLED")
load("@rules_shell//shell:sh_binary.bzl", "sh_binary")

package(default_visibility = ["//benchmarks/test:__pkg__"])

exports_files(["python.sh"])

MPIS = (["openmpi"] if HAS_OPENMPI else []) + (["mpich"] if HAS_MPICH else [])

filegroup(
    name = "suite",
    srcs = glob(["driver/*.py"]) + [
        "//benchmarks/worker:osc_worker",
        "//osc/mpi/test/applications:nwchem_inputs",
        "//tools:oscrun",
    ] + ["//benchmarks/worker:%s_worker" % mpi for mpi in MPIS] + [
        "//osc/mpi:%s/libosc_mpi.so" % mpi
        for mpi in MPIS
    ],
)

sh_binary(
    name = "osc_bench",
    srcs = ["python.sh"],
    args = ["benchmarks/driver/main.py"],
    data = [":suite"],
    env = {"BENCH_VERSION": module_version() or "unversioned"},
    visibility = [
        "//packaging:__pkg__",
        "//tools:__pkg__",
    ],
)
