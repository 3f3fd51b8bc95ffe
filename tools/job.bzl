"""Targets that run a program under oscrun.

    osc_job(name = "demo", program = ":halo", ranks = 4)
    osc_job_test(name = "halo_test", program = ":halo", ranks = 2, args = ["--steps=5"])
"""

load("@rules_shell//shell:sh_binary.bzl", "sh_binary")
load("@rules_shell//shell:sh_test.bzl", "sh_test")

def _job(define, name, program, ranks, args = [], oscrun_args = [], data = [], **kwargs):
    oscrun = Label("//tools:oscrun")
    files = [native.package_relative_label(label) for label in [program] + data]
    define(
        name = name,
        srcs = [Label("//tools:exec_arguments.sh")],
        args = ["$(rootpath %s)" % oscrun, "-n", str(ranks)] + oscrun_args +
               ["./$(rootpath %s)" % program] + args,
        data = depset([oscrun] + files).to_list(),
        **kwargs
    )

def osc_job(name, program, ranks, **kwargs):
    """For `bazel run`, whose arguments go to the program."""
    _job(sh_binary, name, program, ranks, **kwargs)

def osc_job_test(name, program, ranks, size = "small", **kwargs):
    """Passes if every rank exits with status 0."""
    _job(sh_test, name, program, ranks, size = size, **kwargs)
