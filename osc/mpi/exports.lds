{
  global: MPI_*; MPIX_*; PMPI_*; mpi_*; pmpi_*; pmpir_*; ucp_worker_progress;
  local: *;
};
