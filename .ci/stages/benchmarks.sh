# shellcheck shell=bash disable=SC2154
# The benchmark driver's types. Its tests, and the guards by counts, are in the test stage.

slow_stages+=(benchmark_types)

stage_benchmark_types() {
  need_debian_packages mypy
  check env MYPYPATH=benchmarks/driver mypy --strict --cache-dir="$scratch/mypy" benchmarks/*/*.py
}
