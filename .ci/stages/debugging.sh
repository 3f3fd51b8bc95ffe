# shellcheck shell=bash disable=SC2154
# The race checker must raise no alarm on programs that are right.

slow_stages+=(race_checker)

stage_race_checker() {
  need_test_packages
  need_debian_packages nwchem-openmpi
  check tools/bazelw test //debug/test:matrix_test --test_timeout=3600 --test_arg=--shard=1/1
  check tools/bazelw test //osc/mpi/test/applications:nwchem_checked_test
}
