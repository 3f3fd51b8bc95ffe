"""What marks a test as one that needs an RDMA device."""

# Only --config=verbs runs tests with these tags.
VERBS_TAGS = [
    "no-sanitizer",
    "verbs",
]
