load("//reliability:driver.bzl", "driver_test")
load("//tools:build_defs.bzl", "osc_cc_binary")

osc_cc_binary(
    name = "soak_job",
    testonly = True,
    srcs = ["soak_job.cc"],
    deps = [
        "//reliability:workload",
        "@abseil-cpp//absl/strings",
    ],
)

# One program on each of the routes.
driver_test(
    name = "sample_test",
    size = "medium",
    args = ["--seconds=0"],
    driver = "soak.py",
    job = ":soak_job",
)

driver_test(
    name = "soak",
    size = "enormous",
    args = ["--report=$(rootpath //conformance:report)"],
    data = ["//conformance:report"],
    driver = "soak.py",
    job = ":soak_job",
    tags = ["manual"],
)
