"""Exposes the MPI behind a compiler wrapper as `:mpi` (C API and library) and `:headers`.

Without that MPI both targets are incompatible, so `//...` skips what depends on them.
`:defs.bzl` has `INSTALLED`, for targets that can do without.
"""

_HEADER = """
load("@rules_cc//cc:cc_library.bzl", "cc_library")

package(default_visibility = ["//visibility:public"])
"""

_PRESENT = _HEADER + """
cc_library(
    name = "headers",
    hdrs = glob(["include/*.h"]),
    defines = ["MPICH_SKIP_MPICXX", "OMPI_SKIP_MPICXX"] + {defines},
    includes = ["include"],
)

cc_library(
    name = "mpi",
    linkopts = {linkopts},
    deps = [":headers"],
)
"""

_ABSENT = _HEADER + """
constraint_setting(name = "presence")

constraint_value(
    name = "installed",
    constraint_setting = ":presence",
)

[cc_library(
    name = name,
    target_compatible_with = [":installed"],
) for name in ["headers", "mpi"]]
"""

def _mpi_impl(rctx):
    rctx.file("defs.bzl", "INSTALLED = False\n")
    chosen = rctx.os.environ.get("MPICC", "") if rctx.attr.follows_mpicc else ""
    words = [word for word in (chosen or rctx.attr.wrapper).split(" ") if word]
    wrapper = rctx.path(words[0]) if "/" in words[0] else rctx.which(words[0])
    if not wrapper or not wrapper.exists:
        if chosen:
            fail("MPICC names '%s', which was not found" % chosen)
        rctx.file("BUILD", _ABSENT)
        return
    result = rctx.execute([wrapper] + words[1:] + ["-show"])
    if result.return_code != 0:
        fail("'%s -show' failed: %s" % (wrapper, result.stderr))
    flags = [word for word in result.stdout.strip().split(" ") if word]

    # An include directory may hold a whole environment's headers, so link only MPI's.
    linked = {}
    for directory in [rctx.path(flag[2:]) for flag in flags if flag.startswith("-I")]:
        for header in directory.readdir() if directory.exists else []:
            name = header.basename
            if name.startswith("mpi") and name.endswith(".h") and name not in linked:
                linked[name] = True
                rctx.symlink(header, "include/" + name)
    if "mpi.h" not in linked and not chosen:
        rctx.file("BUILD", _ABSENT)
        return

    rctx.file("defs.bzl", "INSTALLED = True\n")
    directories = [flag[2:] for flag in flags if flag.startswith("-L")]
    rctx.file("BUILD", _PRESENT.format(
        defines = [flag[2:] for flag in flags if flag.startswith("-D")],
        linkopts = ["-L" + d for d in directories] +
                   ["-Wl,-rpath," + d for d in directories if not d.startswith("/usr/lib")] +
                   [flag for flag in flags if flag.startswith("-l") or flag == "-pthread"],
    ))

mpi = repository_rule(
    implementation = _mpi_impl,
    attrs = {
        "follows_mpicc": attr.bool(doc = "Whether --repo_env=MPICC overrides `wrapper`."),
        "wrapper": attr.string(mandatory = True),
    },
    environ = ["MPICC", "PATH"],
    configure = True,
    local = True,
)
