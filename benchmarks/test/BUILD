load("@rules_shell//shell:sh_test.bzl", "sh_test")
load("//tools:build_defs.bzl", "osc_cc_binary")

osc_cc_binary(
    name = "libbroken_mpi.so",
    testonly = True,
    srcs = ["broken_mpi.c"],
    linkshared = True,
)

[sh_test(
    name = name,
    size = "medium",
    srcs = ["//benchmarks:python.sh"],
    args = ["benchmarks/test/%s.py" % name],
    data = [
        name + ".py",
        "running.py",
        ":libbroken_mpi.so",
        "//benchmarks:suite",
        # Has Bazel skip the test where Debian's Open MPI is not installed.
        "@openmpi//:headers",
    ],
    tags = [
        "block-network",
        "no-sanitizer",
    ],
) for name in [
    "counts_test",
    "suite_test",
]]
