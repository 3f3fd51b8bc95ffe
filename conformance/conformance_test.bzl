"""Runs the conformance matrix on a transport of your own.

    load("@osc//conformance:conformance_test.bzl", "conformance_test")

    conformance_test(name = "matrix_test", transport = "mine", deps = [":mine"])
"""

load("@rules_cc//cc:cc_binary.bzl", "cc_binary")
load("@rules_shell//shell:sh_test.bzl", "sh_test")

def conformance_test(name, transport, deps, args = [], size = "large", **kwargs):
    """Builds `<name>_testee` and grades it. The reports are among the test's undeclared outputs.

    Args:
      name: The test.
      transport: The name that the transport registers.
      deps: The library that registers it.
      args: More flags for the runner, such as `--shard=1/10`.
      size: As for any test.
      **kwargs: Other attributes of a test.
    """
    runner = Label("//conformance:report")
    testee = name + "_testee"
    cc_binary(name = testee, testonly = True, deps = deps + [Label("//conformance/testee:osc_main")])
    sh_test(
        name = name,
        size = size,
        srcs = [Label("//tools:exec_arguments.sh")],
        args = [
            "$(rootpath %s)" % runner,
            "--testee=$(rootpath %s)" % testee,
            "--transport=" + transport,
        ] + args,
        data = [runner, testee],
        **kwargs
    )
