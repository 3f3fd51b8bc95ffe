"""The repositories that wrap libraries installed on the host."""

load(":mpi.bzl", "mpi")
load(":pkg_config.bzl", "pkg_config")

_ABSEIL = [
    "btree",
    "cleanup",
    "cord",
    "flags",
    "flags_config",
    "flags_parse",
    "flags_usage",
    "flat_hash_map",
    "flat_hash_set",
    "function_ref",
    "hash",
    "inlined_vector",
    "node_hash_map",
    "status",
    "statusor",
    "str_format",
    "strings",
    "time",
]

# Stand-in module under tools/modules -> its targets -> their pkg-config packages.
STAND_INS = {
    "abseil-cpp": {name: ["absl_" + name] for name in _ABSEIL},
    "googletest": {"gtest": ["gmock"], "gtest_main": ["gmock_main"]},
    "highway": {"hwy": ["libhwy"]},
    "protobuf": {"protobuf": ["protobuf"]},
}

# Debian's Abseil includes a header that C++20 removed, and of which GCC warns. It also expects
# other headers to bring in <cstdint>.
_SHADOWS = {"abseil-cpp": {"ciso646": "#include <cstdint>\n#include <version>\n"}}

def system_repositories(name = None):
    """Declares the repositories. Bazel looks for a library only when a target needs it.

    Args:
      name: Unused.
    """
    for library in ["hwloc", "pmix"]:
        pkg_config(name = library, libs = {library: [library]})

    # The verbs transport loads the library itself, on hosts that have a device.
    pkg_config(name = "libibverbs", libs = {"libibverbs": ["libibverbs"]}, headers_only = True)
    mpi(name = "mpi", wrapper = "mpicc", follows_mpicc = True)
    for library in ["mpich", "openmpi"]:
        mpi(name = library, wrapper = "mpicc." + library)
    for module, libs in STAND_INS.items():
        pkg_config(name = "system_" + module, libs = libs, shadows = _SHADOWS.get(module, {}))

def _system_impl(_):
    system_repositories()

system = module_extension(implementation = _system_impl)
