# shellcheck shell=bash disable=SC2154
# The drop-in's slow checks.

slow_stages+=(drop_in applications newer_mpis)

# The whole matrix through the drop-in.
stage_drop_in() {
  need_test_packages
  check tools/bazelw test //osc/mpi/test:{openmpi,mpich}_matrix_test --test_timeout=3600 \
    --test_arg=--shard=1/1 --test_output=all
}

stage_applications() {
  need_test_packages
  need_debian_packages nwchem-openmpi libcoarrays-openmpi-dev python3-mpi4py netpipe-openmpi
  check tools/bazelw test --config=applications
}

# Usage: test_drop_in_on PACKAGE MPICC MPIFORT, with the names of the package's wrappers.
test_drop_in_on() {
  local prefix=$build_cache/${1/=/-}
  need_conda_package "$1" "$prefix" bin/mpicc
  local mpifort=$3
  [[ $mpifort == none ]] || mpifort=$prefix/bin/$mpifort
  check tools/bazelw test --repo_env=MPICC="$prefix/bin/$2" //osc/mpi/test:mpi_test \
    --test_arg="$prefix/bin/mpiexec" --test_arg="$mpifort" \
    --test_env=OMPI_FC=gfortran --test_env=MPICH_FC="$build_cache/gfortran-16/bin/gfortran"
}

stage_newer_mpis() {
  need_test_packages
  # Debian's gfortran cannot read this MPICH's modules.
  need_conda_package gfortran=16 "$build_cache/gfortran-16" bin/gfortran
  test_drop_in_on openmpi=5.0.11 mpicc mpifort
  test_drop_in_on mpich=5.0.2 mpicc mpifort
  test_drop_in_on mpich=5.0.2 mpicc_abi none
}
