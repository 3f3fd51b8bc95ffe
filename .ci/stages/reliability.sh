# shellcheck shell=bash disable=SC2154
# The proofs, fuzzers and long runs of docs/reliability.md.

quick_stages+=(models layout_fuzz frame_fuzz)
slow_stages+=(deaths scale soak long_fuzz repeated verbs_deaths verbs_soak)

stage_models() {
  need_debian_packages spin
  check reliability/models/check.sh
}

run_fuzzer() {
  need_debian_packages libclang-rt-22-dev
  check reliability/fuzz/fuzz.sh "$@"
}

stage_layout_fuzz() { run_fuzzer layout -runs=30000; }

stage_frame_fuzz() { run_fuzzer frame -runs=3000; }

stage_long_fuzz() {
  run_fuzzer layout -max_total_time=300
  run_fuzzer frame -max_total_time=600
}

long_test() {
  check tools/bazelw test --test_timeout=7200 --test_output=all --cache_test_results=no "$@"
}

stage_deaths() {
  long_test //reliability/deaths:inject --test_arg=--deaths=1000 --test_arg=--within=2
  long_test //reliability/deaths:sweep_test --test_arg=--gtest_filter='*'
  long_test //reliability/deaths:survival_test --test_arg=--gtest_filter='*Stopped*' \
    --test_env=STOP_SECONDS=10
}

stage_scale() { long_test --local_test_jobs=1 //reliability/scale:ranks_{64,256}_{shm,tcp,mixed}; }

stage_soak() {
  long_test //reliability/soak
  local sanitizer
  for sanitizer in asan tsan; do
    long_test --config=$sanitizer //reliability/soak:sample_test --test_arg=--seconds=60
  done
}

stage_repeated() { long_test --test_output=errors --runs_per_test=20 //reliability/...; }

# In both atomic domains.
long_verbs_test() {
  local atomics
  for atomics in cpu nic; do
    long_test --config=verbs --test_tag_filters= --test_env=OSC_ATOMICS=$atomics \
      --test_arg=--routes=verbs "$@"
  done
}

stage_verbs_deaths() { long_verbs_test //reliability/deaths:inject --test_arg=--deaths=60; }

stage_verbs_soak() { long_verbs_test //reliability/soak --test_arg=--seconds=300; }
