load("@rules_shell//shell:sh_test.bzl", "sh_test")
load("//tools:build_defs.bzl", "osc_cc_binary")
load("//tools:job.bzl", "osc_job", "osc_job_test")

osc_cc_binary(
    name = "halo",
    srcs = ["halo.cc"],
    visibility = ["//:__subpackages__"],
    deps = [
        "//osc",
        "@abseil-cpp//absl/flags:flag",
        "@abseil-cpp//absl/flags:parse",
        "@abseil-cpp//absl/flags:usage",
        "@abseil-cpp//absl/status",
        "@abseil-cpp//absl/strings",
    ],
)

WITHOUT_FLAGS = [
    "hash_table",
    "work_stealing",
]

[osc_cc_binary(
    name = name,
    srcs = [name + ".cc"],
    deps = [
        "//osc",
        "@abseil-cpp//absl/status",
        "@abseil-cpp//absl/status:statusor",
    ],
) for name in WITHOUT_FLAGS]

[osc_job(
    name = name + "_demo",
    program = name,
    ranks = 4,
) for name in WITHOUT_FLAGS]

[osc_job_test(
    name = name + "_test",
    size = "medium",
    program = name,
    ranks = 3,
    tags = ["no-sanitizer"],
) for name in WITHOUT_FLAGS]

osc_cc_binary(
    name = "mpi_histogram",
    srcs = ["mpi_histogram.c"],
    deps = ["@openmpi//:mpi"],
)

sh_test(
    name = "mpi_histogram_test",
    size = "small",
    srcs = ["mpi_histogram_test.sh"],
    args = [
        "$(rootpath //osc/mpi:openmpi/libosc_mpi.so)",
        "$(rootpath :mpi_histogram)",
    ],
    data = [
        ":mpi_histogram",
        "//osc/mpi:openmpi/libosc_mpi.so",
        "//osc/mpi/test:launch.sh",
    ],
    tags = [
        "block-network",
        "no-sanitizer",
    ],
)

osc_job(
    name = "demo",
    program = ":halo",
    ranks = 4,
)

# No rank count divides 61, so the tiles differ in size.
[osc_job_test(
    name = "halo_test_n%d" % ranks,
    args = [
        "--size=61",
        "--steps=51",
    ],
    program = ":halo",
    ranks = ranks,
) for ranks in [
    1,
    2,
    3,
    8,
]]

osc_cc_binary(
    name = "pipeline",
    srcs = ["pipeline.cc"],
    deps = [
        "//osc",
        "@abseil-cpp//absl/flags:flag",
        "@abseil-cpp//absl/flags:parse",
        "@abseil-cpp//absl/flags:usage",
        "@abseil-cpp//absl/status",
        "@abseil-cpp//absl/strings",
    ],
)

[osc_job_test(
    name = "pipeline_test_n%d" % ranks,
    args = ["--blocks=100"],
    program = ":pipeline",
    ranks = ranks,
) for ranks in [
    1,
    4,
]]

# The race checker finds nothing in either.
[osc_job_test(
    name = program + "_checked_test",
    args = [length],
    env = {"OSC_CHECK": "1"},
    program = program,
    ranks = 4,
) for program, length in [
    ("halo", "--steps=20"),
    ("pipeline", "--blocks=100"),
]]
