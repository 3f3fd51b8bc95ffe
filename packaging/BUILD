load("@mpi//:defs.bzl", HAS_MPI = "INSTALLED")
load("//tools:build_defs.bzl", "osc_cc_binary", "osc_cc_library")
load(":dist.bzl", "all_objects", "tarball")

VERSION = module_version() or "0.0.0"

# The inline API knows the library's data, so each minor version has an ABI of its own.
SONAME = "libosc.so." + VERSION.rpartition(".")[0]

DROP_IN = {
    "//osc/mpi:libosc_mpi.so": "lib/libosc_mpi.so",
    "//osc/mpi:libosc_mpi_check.so": "lib/libosc_mpi_check.so",
    "//osc/mpi:mpix.h": "include/osc/osc/mpi/mpix.h",
}

all_objects(
    name = "objects",
    library = "//osc",
    tags = ["manual"],
)

osc_cc_binary(
    name = "libosc.so",
    srcs = [":objects"],
    linkopts = [
        "-Wl,-soname," + SONAME,
        "-Wl,-Bsymbolic-functions",
        "-Wl,-z,defs",
        # A progress thread may be running in it.
        "-Wl,-z,nodelete",
    ],
    linkshared = True,
    tags = ["manual"],
    deps = ["//osc"],
)

tarball(
    name = "dist",
    out = "osc.tar.gz",
    files = {
        ":libosc.so": "lib/libosc.so." + VERSION,
        "//tools:osc_info": "bin/osc_info",
        "//tools:oscrun": "bin/oscrun",
        "dist/osc-config.cmake": "lib/cmake/osc/osc-config.cmake",
        "dist/osc-config-version.cmake": "lib/cmake/osc/osc-config-version.cmake",
        "dist/osc.pc": "lib/pkgconfig/osc.pc",
        "dist/osc_bench": "bin/osc_bench",
        "dist/osc_conformance": "bin/osc_conformance",
    } | (DROP_IN if HAS_MPI else {}),
    headers = "//osc",
    manual = [
        "//:README.md",
        "//docs:pages",
    ],
    tags = ["manual"],
    tools = [
        "//benchmarks:osc_bench",
        "//conformance:report",
    ],
    version = VERSION,
    visibility = ["//tools:__pkg__"],
)

genrule(
    name = "manual_source",
    srcs = [
        "//:README.md",
        "//docs:pages",
    ],
    outs = ["manual_code.cc"],
    cmd = "python3 -B $(location extract_cpp.py) $(SRCS) >$@",
    tags = ["manual"],
    tools = [
        "extract_cpp.py",
        "markdown.py",
    ],
)

# Every C and C++ block of the manual. Fragments may leave variables unused.
osc_cc_library(
    name = "manual_code",
    testonly = True,
    srcs = ["manual_code.cc"],
    copts = [
        "-O0",
        "-U_FORTIFY_SOURCE",
        "-Wno-unused",
        "-Wno-unused-parameter",
    ],
    tags = ["manual"],
    deps = [
        "//osc",
        "//osc/mpi:mpix",
        "@googletest//:gtest",
        "@openmpi//:headers",
    ],
)
