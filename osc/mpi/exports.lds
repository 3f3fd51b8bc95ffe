{
  global: MPI_*; MPIX_*; PMPI_*; mpi_*; pmpi_*; pmpir_*;
  local: *;
};
