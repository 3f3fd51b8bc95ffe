# The libraries live in the packages below; //osc is the one to depend on.

exports_files(
    ["README.md"],
    visibility = ["//docs:__pkg__"],
)
