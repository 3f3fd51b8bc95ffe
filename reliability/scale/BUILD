load("//tools:build_defs.bzl", "osc_cc_binary")
load("//tools:job.bzl", "osc_job_test")

osc_cc_binary(
    name = "scale_test_bin",
    testonly = True,
    srcs = ["scale_test.cc"],
    deps = [
        "//osc:testing",
        "//reliability:workload",
        "//tools:osc_test_main",
        "//transport:engine",
        "//transport/bootstrap",
    ],
)

[osc_job_test(
    name = "%s_%s" % (name, routes),
    size = "large" if ranks > 16 else "medium",
    args = ["--gtest_filter=%s.*" % suite],
    env = {"OSC_TRANSPORT": transports},
    oscrun_args = ["--hosts=%d" % hosts],
    program = ":scale_test_bin",
    ranks = ranks,
    # The sanitizers have allocators of their own.
    tags = ["no-sanitizer"] + (["manual"] if ranks > 16 else []),
) for routes, transports, hosts in [
    ("shm", "shm", 1),
    ("tcp", "tcp", 1),
    ("mixed", "shm,tcp", 4),
] for name, suite, ranks in [
    ("long_epoch", "LongEpoch", 2),
    ("ranks_16", "Scale", 16),
    ("ranks_64", "Scale", 64),
    ("ranks_256", "Scale", 256),
] if (name, routes) != ("long_epoch", "mixed")]
