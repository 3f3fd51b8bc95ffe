name: CI

on:
  push:
    branches: [main]
  pull_request:
  workflow_dispatch:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

jobs:
  ci:
    runs-on: ubuntu-24.04
    timeout-minutes: 90
    container:
      image: debian:12
      # Bazel's sandbox and the tests between hosts make namespaces. Killed ranks need a reaper.
      options: --privileged --init --shm-size=2g
    env:
      OSC_BUILD_OFFLINE: "1"
    steps:
      - name: Install what the checkout and micromamba need
        run: |
          apt-get update
          apt-get install -y --no-install-recommends bzip2 ca-certificates curl git libc6-dev procps python3
      - uses: actions/checkout@v4
      - uses: mamba-org/setup-micromamba@v2
        with:
          micromamba-binary-path: /usr/local/bin/micromamba
          init-shell: none
      - name: Prepare
        run: |
          git config --global --add safe.directory "$GITHUB_WORKSPACE"
          .ci/install_gcc.sh /opt/gcc
          echo /opt/gcc/wrappers >>"$GITHUB_PATH"
      - name: Test and lint
        run: .ci/run
      - name: Grade osc
        if: ${{ !cancelled() }}
        run: tools/bazelw run //conformance:report -- --transport=shm,tcp,mixed --out=report
      - name: Publish the reports
        if: ${{ !cancelled() }}
        uses: actions/upload-artifact@v4
        with:
          name: conformance-reports
          path: report
          if-no-files-found: error
