"""WORKSPACE equivalent of MODULE.bazel, on host libraries."""

load(":extensions.bzl", "STAND_INS", "system_repositories")

def _stub_impl(rctx):
    rctx.file(rctx.attr.package + "BUILD")
    rctx.file(rctx.attr.package + rctx.attr.bzl, "".join(["def %s(**kwargs):\n    pass\n" % r for r in rctx.attr.rules]))

_stub = repository_rule(
    implementation = _stub_impl,
    attrs = {"bzl": attr.string(), "package": attr.string(), "rules": attr.string_list()},
)

def osc_dependencies(name = None):
    """Declares the repositories. Paths are relative to the main repository.

    Args:
      name: Unused.
    """
    system_repositories()
    for repo in STAND_INS:
        native.local_repository(name = repo, path = "tools/modules/" + repo, repo_mapping = {"@system": "@system_" + repo})
    for repo in ["platforms", "rules_cc", "rules_shell"]:
        native.local_repository(name = repo, path = "tools/modules/" + repo)

    # Loaded by the Java toolchains that Bazel registers in every WORKSPACE.
    _stub(name = "bazel_skylib", bzl = "bzl_library.bzl", rules = ["bzl_library"])
    _stub(name = "rules_python", package = "python/", bzl = "defs.bzl", rules = ["py_binary", "py_test"])
