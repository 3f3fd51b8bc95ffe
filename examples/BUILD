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
        "@abseil-cpp//absl/status",
        "@abseil-cpp//absl/strings",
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
