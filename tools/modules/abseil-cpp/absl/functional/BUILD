[alias(
    name = name,
    actual = "@system//:" + name,
    visibility = ["//visibility:public"],
) for name in [
    "function_ref",
]]
