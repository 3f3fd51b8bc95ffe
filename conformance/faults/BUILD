load("@rules_shell//shell:sh_test.bzl", "sh_test")
load("//tools:build_defs.bzl", "osc_cc_binary")

osc_cc_binary(
    name = "faulty_testee",
    testonly = True,
    srcs = glob([
        "*.cc",
        "*.h",
    ]),
    deps = [
        "//conformance/model:plan",
        "//conformance/testee:osc_backend",
        "//conformance/testee:serve",
        "//transport",
        "//transport:error",
        "//transport:settings",
        "//transport:wire",
    ],
)

sh_test(
    name = "faults_test",
    size = "medium",
    srcs = ["faults_test.sh"],
    data = [
        ":faulty_testee",
        "//conformance:report",
    ],
    tags = ["no-sanitizer"],
)

# A sample; .ci/full runs the rest.
[sh_test(
    name = "delaying_%s_test" % domain,
    size = "medium",
    srcs = ["//tools:exec_arguments.sh"],
    args = [
        "$(rootpath //conformance:report)",
        "--testee=$(rootpath :faulty_testee)",
        "--transport=shm",
        "--shard=1/11",
        "--filter=-window-churn,-many-windows",
    ],
    data = [
        ":faulty_testee",
        "//conformance:report",
    ],
    env = {
        "CONFORMANCE_FAULT": "delaying",
        "OSC_ATOMICS": domain,
    },
    tags = ["no-sanitizer"],
) for domain in [
    "cpu",
    "nic",
]]
