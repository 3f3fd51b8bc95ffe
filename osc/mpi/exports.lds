{
  global: MPI_*; PMPI_*; mpi_*; pmpi_*; pmpir_*;
  local: *;
};
