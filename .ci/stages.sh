# shellcheck shell=bash disable=SC2034
# The stages of CI, and the bookkeeping that .ci/run and .ci/full share. Source it from the
# repository's root. A stage is a function stage_NAME that reports through check or bazel_test.

# shellcheck source=tools/install.sh
source tools/install.sh

read -ra targets <<<"${OSC_BUILD_TARGETS:-//...}"
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
passed=0
skipped=0
failed=0
failed_stages=()
quick_stages=(test lint tidy asan tsan)
slow_stages=()

# Runs a command, which counts as one result.
check() {
  if "$@"; then
    ((++passed))
  else
    ((++failed))
  fi
}

# Runs the tests with the given options. Each test case counts as one result.
bazel_test() {
  need_test_packages
  local events=$scratch/events.json status=0 counts new_passed new_failed new_skipped
  : >"$events"
  tools/bazelw test --keep_going --build_event_json_file="$events" "$@" -- "${targets[@]}" ||
    status=$?
  counts=$(python3 .ci/count_results.py "$events")
  read -r new_passed new_failed new_skipped <<<"$counts"
  # A library that does not build is a failure though no test may depend on it.
  if ((status != 0 && new_failed == 0)); then new_failed=1; fi
  passed=$((passed + new_passed)) failed=$((failed + new_failed)) skipped=$((skipped + new_skipped))
}

need_test_packages() {
  need_debian_packages gfortran openmpi-bin libopenmpi-dev mpich libmpich-dev
}

# Runs a command on the repository's files that match the patterns before `--`.
on_files() {
  local patterns=()
  while [[ $1 != -- ]]; do
    patterns+=("$1")
    shift
  done
  git ls-files -z --cached --others --exclude-standard -- "${patterns[@]}" | xargs -0 "${@:2}"
}

stage_test() { bazel_test; }

# Each sanitizer compiles everything again, so these keep to the library's own tests, and
# `.ci/full sanitizers` runs all.
beyond_the_library=(-//conformance/... -//debug/test:matrix_test -//docs/... -//examples/...
  -//reliability/soak/...)

stage_asan() { sanitize asan "${beyond_the_library[@]}"; }

stage_tsan() {
  sanitize tsan "${beyond_the_library[@]}" -//accumulate/... -//transport/layout/...
}

# Usage: sanitize CONFIG [-PATTERN]...
sanitize() {
  local targets=("${targets[@]}" "${@:2}")
  bazel_test --config="$1" --build_tests_only --test_tag_filters=-no-sanitizer
}

stage_lint() {
  stage_format
  stage_buildifier
  stage_shellcheck
  stage_mypy
}

stage_format() {
  need_debian_packages clang-format-22
  check on_files '*.h' '*.c' '*.cc' '*.proto' -- clang-format-22 --dry-run --Werror
}

stage_buildifier() {
  local prefix=$build_cache/buildifier-8.5.1
  need_conda_package buildifier=8.5.1 "$prefix" bin/buildifier
  check on_files '*BUILD' '*WORKSPACE' '*.bazel' '*.bzl' -- \
    "$prefix/bin/buildifier" -mode=check -lint=warn
}

stage_shellcheck() {
  need_debian_packages shellcheck
  local scripts
  mapfile -t scripts < <(git grep --untracked -lE '^(#!.*\b(ba)?sh\b|# shellcheck shell=)' -- ':!*.md')
  check shellcheck --external-sources "${scripts[@]}"
}

stage_mypy() {
  need_debian_packages mypy
  check on_files '*.py' ':!*_test.py' ':!*/test/*' -- env MYPYPATH=.ci:benchmarks/driver:packaging \
    mypy --strict --explicit-package-bases --cache-dir="$scratch/mypy"
}

stage_tidy() {
  need_debian_packages clang-22 clang-tidy-22
  need_test_packages
  check tidy
}

# Usage: tidy_files SUFFIX [OPTION]...
tidy_files() {
  sed -n "/\\.$1\$/p" "$scratch/sources" |
    xargs -r -d '\n' -n 1 -P "$(nproc)" clang-tidy-22 --quiet -p "$scratch" "${@:2}"
}

tidy() {
  # Parsing these for each file would take half the time. The files' options differ harmlessly.
  printf '#include <%s>\n' algorithm atomic chrono condition_variable filesystem map memory thread \
    absl/container/flat_hash_map.h absl/status/statusor.h absl/strings/str_cat.h >"$scratch/common.h"
  # The build makes the generated headers.
  tools/bazelw build -- "${targets[@]}" &&
    python3 tools/compile_commands.py "$scratch" "${targets[@]}" >"$scratch/sources" &&
    clang++-22 -std=c++23 -O2 -DNDEBUG -w -fpch-instantiate-templates -x c++-header \
      "$scratch/common.h" -o "$scratch/common.pch" &&
    tidy_files c &&
    tidy_files cc --extra-arg={-include-pch,"$scratch/common.pch",-Xclang,-fno-validate-pch}
}

run_stages() {
  local stage failed_before start known
  known=$(compgen -A function stage_ | sed 's/^stage_//' | xargs)
  if [[ $1 == --help ]]; then
    sed -n '2,/^set /s/^# \?//p' ".ci/${0##*/}"
    echo "The stages are: $known"
    return
  fi
  for stage in "$@"; do
    declare -F "stage_$stage" >/dev/null || die "no stage '$stage'; there are: $known"
  done
  for stage in "$@"; do
    echo "== $stage"
    failed_before=$failed start=$SECONDS
    "stage_$stage"
    ((failed == failed_before)) || failed_stages+=("$stage")
    echo "== $stage took $((SECONDS - start)) s"
  done
  ((failed == 0)) || echo "Failed stages: ${failed_stages[*]}"
  local summary="$passed passed, $failed failed"
  ((skipped == 0)) || summary+=", $skipped skipped"
  echo "$summary"
  ((failed == 0))
}

# Each file defines the stages of one topic, and appends them to quick_stages or slow_stages.
for topic in .ci/stages/*.sh; do
  # shellcheck source=/dev/null
  source "$topic"
done
