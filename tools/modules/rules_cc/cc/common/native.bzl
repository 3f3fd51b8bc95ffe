"""A file cannot both use the built-in name and define it."""

NativeCcInfo = CcInfo  # buildifier: disable=native-cc-info
