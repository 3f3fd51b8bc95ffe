"""GoogleTest in several processes.

    load("@osc//tools:osc_test.bzl", "osc_test")

    osc_test(name = "halo_test", srcs = ["halo_test.cc"], ranks = [2, 8], deps = ["@osc//osc"])
"""

load(":build_defs.bzl", "osc_cc_binary")
load(":job.bzl", "osc_job_test")

def osc_test(
        name,
        srcs,
        ranks,
        deps = [],
        data = [],
        args = [],
        oscrun_args = [],
        copts = [],
        linkopts = [],
        size = "small",
        tags = [],
        **kwargs):
    """Builds the GoogleTest binary `<name>_bin` and runs it under oscrun.

    Every rank runs every test, and the target fails if any rank does. A fatal failure (ASSERT_*)
    ends the job after that test, since the ranks are then out of step.

    Args:
      name: The test; with a list of ranks, a suite of the tests `<name>_n<count>`.
      srcs: Sources, without a main.
      ranks: The number of processes, or a list of numbers.
      deps: Libraries; GoogleTest and GoogleMock are included.
      data: Files that the test reads.
      args: Arguments of the binary.
      oscrun_args: Options of oscrun, such as `--hosts=2`.
      copts: Compiler options.
      linkopts: Linker options.
      size: As for any test.
      tags: As for any test.
      **kwargs: Other attributes of a test, such as `env` and `timeout`.
    """
    binary = name + "_bin"
    included = [Label("//tools:osc_test_main"), Label("@googletest//:gtest")]
    osc_cc_binary(
        name = binary,
        testonly = True,
        srcs = srcs,
        copts = copts,
        data = data,
        linkopts = linkopts,
        tags = tags,
        deps = depset(included + [native.package_relative_label(dep) for dep in deps]).to_list(),
    )
    is_list = type(ranks) == "list"
    tests = {"%s_n%d" % (name, count): count for count in ranks} if is_list else {name: ranks}
    for test, count in tests.items():
        osc_job_test(
            name = test,
            program = ":" + binary,
            ranks = count,
            size = size,
            args = args,
            oscrun_args = oscrun_args,
            data = data,
            tags = tags,
            **kwargs
        )
    if is_list:
        native.test_suite(name = name, tags = [tag for tag in tags if tag == "manual"], tests = tests.keys())
