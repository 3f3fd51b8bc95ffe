load("@rules_shell//shell:sh_test.bzl", "sh_test")

PROGRAMS = [
    "coarrays",
    "mpi4py",
    "netpipe",
    "nwchem",
]

[sh_test(
    name = program + suffix + "_test",
    size = "large",
    srcs = ["compare.sh"],
    args = [
        "$(rootpath //osc/mpi:openmpi/%s)" % library,
        program,
    ],
    data = glob([
        "*.f90",
        "*.nw",
        "*.py",
    ]) + [
        "//osc/mpi:openmpi/" + library,
        "//osc/mpi/test:launch.sh",
    ],
    tags = [
        "block-network",
        "manual",
        "no-sanitizer",
    ],
) for program, suffix, library in [(each, "", "libosc_mpi.so") for each in PROGRAMS] + [
    ("nwchem", "_checked", "libosc_mpi_check.so"),
]]

filegroup(
    name = "nwchem_inputs",
    srcs = glob(["*.nw"]),
    visibility = ["//benchmarks:__pkg__"],
)

# `tools/bazelw test --config=applications` runs these.
test_suite(
    name = "applications",
    tags = ["manual"],
    tests = [program + "_test" for program in PROGRAMS],
)
