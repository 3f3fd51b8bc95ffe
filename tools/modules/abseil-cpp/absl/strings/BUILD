[alias(
    name = name,
    actual = "@system//:" + name,
    visibility = ["//visibility:public"],
) for name in [
    "cord",
    "str_format",
    "strings",
]]
