# shellcheck shell=bash disable=SC2154
# osc as others get it: as a module, as a package, with other toolchains, and its manual.

quick_stages+=(includes manual actions)
slow_stages+=(consumer tutorial package clang newer_libraries)

includes_have_deps() { tools/bazelw query --output=xml //... | python3 -B packaging/check_includes.py; }

stage_includes() {
  need_test_packages
  check includes_have_deps
}

stage_manual() {
  need_test_packages
  check tools/bazelw build //packaging:manual_code //tools:osc_info
  check python3 -B packaging/manual_test.py bazel-bin/tools/osc_info
}

stage_actions() {
  local prefix=$build_cache/actionlint-1.7.12
  need_debian_packages shellcheck
  need_conda_package actionlint=1.7.12 "$prefix" bin/actionlint
  check "$prefix/bin/actionlint" .github/workflows/*.yml
}

stage_consumer() { check packaging/consumer_test.sh; }

stage_tutorial() {
  need_debian_packages python3
  check packaging/tutorial_test.sh
}

stage_package() {
  need_test_packages
  need_debian_packages make
  check tools/bazelw build --repo_env=MPICC=mpicc.openmpi //tools:dist
  check packaging/dist_test.sh bazel-bin/packaging/osc.tar.gz
}

stage_clang() {
  need_debian_packages clang-22
  bazel_test --repo_env=CC=clang-22 --platform_suffix=clang
}

# Unpinned, to show where their APIs have moved. Delete the directory to get later ones.
stage_newer_libraries() {
  local prefix=$build_cache/newer-libraries
  need_conda_package "libprotobuf libabseil gtest gmock libhwy" "$prefix" bin/protoc
  bazel_test --platform_suffix=newer --repo_env=PKG_CONFIG_PATH="$prefix/lib/pkgconfig" \
    --action_env=PATH="$prefix/bin:$PATH" --linkopt=-Wl,-rpath,"$prefix/lib"
}
