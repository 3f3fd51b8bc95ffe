alias(
    name = "flag",
    actual = "@system//:flags",
    visibility = ["//visibility:public"],
)

alias(
    name = "parse",
    actual = "@system//:flags_parse",
    visibility = ["//visibility:public"],
)

alias(
    name = "usage",
    actual = "@system//:flags_usage",
    visibility = ["//visibility:public"],
)

alias(
    name = "config",
    actual = "@system//:flags_config",
    visibility = ["//visibility:public"],
)
