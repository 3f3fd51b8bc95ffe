[alias(
    name = name,
    actual = "@system//:" + name,
    visibility = ["//visibility:public"],
) for name in [
    "btree",
    "flat_hash_map",
    "flat_hash_set",
    "inlined_vector",
    "node_hash_map",
]]
