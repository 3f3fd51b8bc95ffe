// What both libraries do for the tools once the host is initialized.
#pragma once

#include <mpi.h>

#include <string>

#include "debug/process.h"
#include "osc/mpi/host.h"

namespace osc::mpi {

// Returns whether the race checker is on.
inline bool StartProcessTools() {
  int rank = 0;
  int size = 0;
  PMPI_Comm_rank(MPI_COMM_WORLD, &rank);
  PMPI_Comm_size(MPI_COMM_WORLD, &size);
  if (const absl::Status status = debug::StartInJob(rank, size); !status.ok())
    Die(std::string(status.message()));
  return debug::options().check;
}

}  // namespace osc::mpi
