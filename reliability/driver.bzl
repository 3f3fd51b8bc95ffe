"""A test that runs a Python driver on oscrun and a job."""

load("@rules_shell//shell:sh_test.bzl", "sh_test")

def driver_test(name, driver, job, args, data = [], **kwargs):
    """With `bazel run`, later arguments override `args`."""
    sh_test(
        name = name,
        srcs = ["//reliability:run_python.sh"],
        args = ["$(rootpath %s)" % each for each in [driver, "//tools:oscrun", job]] + args,
        data = [driver, job, "//reliability:jobs.py", "//tools:oscrun"] + data,
        **kwargs
    )
