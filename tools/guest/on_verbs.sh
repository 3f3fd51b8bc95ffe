#!/bin/bash
# Runs a Bazel test on this host's RDMA device, or else in the guest. A test that sets RXE_DEVICES
# needs the guest's own devices.
[[ -n ${RXE_DEVICES:-} ]] || set -- --unless-device "$@"
exec tools/guest/with-rxe "$@"
