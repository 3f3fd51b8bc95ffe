load("//tools:build_defs.bzl", "osc_cc_binary")
load("//tools:job.bzl", "osc_job", "osc_job_test")

filegroup(
    name = "pages",
    srcs = glob([
        "*.md",
        "*.svg",
    ]),
    visibility = ["//packaging:__pkg__"],
)

# The README's program, so that it cannot go stale.
genrule(
    name = "readme_source",
    srcs = ["//:README.md"],
    outs = ["readme_program.cc"],
    cmd = "sed -n '/^```cpp$$/,/^```$$/{/^```/!p}' $< >$@",
)

osc_cc_binary(
    name = "readme_program",
    srcs = ["readme_program.cc"],
    deps = ["//osc"],
)

osc_job(
    name = "readme",
    program = ":readme_program",
    ranks = 4,
)

osc_job_test(
    name = "readme_test",
    program = ":readme_program",
    ranks = 4,
)
