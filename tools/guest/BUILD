load("@rules_shell//shell:sh_binary.bzl", "sh_binary")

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
