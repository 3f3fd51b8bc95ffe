load("@rules_shell//shell:sh_binary.bzl", "sh_binary")
load("@rules_shell//shell:sh_test.bzl", "sh_test")
load("//tools:osc_test.bzl", "osc_test")
load(":tags.bzl", "VERBS_TAGS")

# What --config=verbs runs each test under.
sh_binary(
    name = "on_verbs",
    srcs = ["on_verbs.sh"],
    data = [
        "image.sh",
        "init",
        "with-rxe",
        "//tools:install.sh",
    ],
)

osc_test(
    name = "job_test",
    size = "large",
    srcs = ["job_test.cc"],
    # A progress thread could ring the doorbell in the middle of a batch.
    env = {"OSC_PROGRESS": "off"},
    ranks = 2,
    tags = VERBS_TAGS,
    deps = [
        "//osc:testing",
        "//transport/verbs:spy",
    ],
)

PROGRAMS = [
    "//tools:osc_info",
    "//transport/verbs:verbs_test",
    "//tools:oscrun",
    ":job_test_bin",
]

sh_test(
    name = "devices_test",
    size = "large",
    srcs = ["devices_test.sh"],
    args = ["$(rootpath %s)" % program for program in PROGRAMS],
    data = PROGRAMS + ["two_sockets.xml"],
    env = {"RXE_DEVICES": "2"},
    tags = VERBS_TAGS + ["manual"],
)
