# The libraries live in the packages below; //osc is the one to depend on.

exports_files(
    ["README.md"],
    visibility = [
        "//docs:__pkg__",
        "//packaging:__pkg__",
    ],
)

# Other modules, and every package here that is not below sync/ and accumulate/ or beside them.
package_group(
    name = "above_protocols",
    packages = [
        "-//accumulate/...",
        "-//sync/...",
        "-//transport/...",
        "public",
    ],
)
