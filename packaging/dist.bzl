"""The rules behind //tools:dist."""

load("@rules_cc//cc/common:cc_info.bzl", "CcInfo")

def _all_objects_impl(ctx):
    inputs = ctx.attr.library[CcInfo].linking_context.linker_inputs.to_list()
    return DefaultInfo(files = depset([
        file
        for linker_input in inputs
        for library in linker_input.libraries
        if not library.alwayslink
        for file in library.pic_objects or []
    ]))

all_objects = rule(
    doc = "The objects that a link would leave out unless used. A shared library needs them all.",
    implementation = _all_objects_impl,
    attrs = {"library": attr.label(providers = [CcInfo])},
)

def _tarball_impl(ctx):
    placed = {path: target.files.to_list()[0] for target, path in ctx.attr.files.items()}
    for tool in ctx.attr.tools:
        for file in tool[DefaultInfo].default_runfiles.files.to_list():
            if file.owner.workspace_name == ctx.label.workspace_name:
                path = file.short_path.removeprefix("../%s/" % ctx.label.workspace_name)
                placed["libexec/osc/" + path] = file
    for file in ctx.files.manual:
        placed["share/doc/osc/%s/%s" % (file.owner.package, file.owner.name)] = file
    manifest = ctx.actions.declare_file(ctx.label.name + ".manifest")
    ctx.actions.write(manifest, "".join(["%s\t%s\n" % (file.path, path) for path, file in placed.items()]))

    compilation = ctx.attr.headers[CcInfo].compilation_context
    arguments = ctx.actions.args()
    arguments.add_all([ctx.file._script, ctx.outputs.out, ctx.attr.version, manifest])
    for directories in [compilation.quote_includes, compilation.includes, compilation.system_includes]:
        arguments.add_all(directories, format_each = "-I%s")
    ctx.actions.run(
        executable = "bash",
        arguments = [arguments],
        inputs = depset([ctx.file._script, manifest] + placed.values(), transitive = [compilation.headers]),
        outputs = [ctx.outputs.out],
        mnemonic = "Tarball",
        use_default_shell_env = True,
    )

tarball = rule(
    doc = "Lays out an installation prefix, and packs it with assemble.sh.",
    implementation = _tarball_impl,
    attrs = {
        "files": attr.label_keyed_string_dict(allow_files = True, doc = "File -> path in the prefix."),
        "headers": attr.label(providers = [CcInfo], doc = "The library that has osc/osc.h."),
        "manual": attr.label_list(allow_files = True),
        "out": attr.output(),
        "tools": attr.label_list(doc = "Programs that go under libexec with their runfiles."),
        "version": attr.string(),
        "_script": attr.label(default = ":dist/assemble.sh", allow_single_file = True),
    },
)
