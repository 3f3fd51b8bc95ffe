// osc's requests as the host's, so that they mix with messages in every wait and test call.
//
//   OSC_RETURN_IF_ERROR(window.core.Get(result, target, &started));
//   *request = HostRequestFor(std::move(started), window.handle);
#pragma once

#include <mpi.h>

#include "osc/request.h"

namespace osc::mpi {

// A request that is complete.
MPI_Request CompleteRequest();

// Before the host finalizes.
void FreeSpareRequests();

// An error that the operation meets later goes to the handler of `window`.
MPI_Request HostRequestFor(Request request, MPI_Win window);

}  // namespace osc::mpi
