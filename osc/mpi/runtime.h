// Joins communicators to osc, and keeps osc and the host moving while a rank waits in the other.
//
//   OSC_ASSIGN_OR_RETURN(const World world, WorldOf(comm));
#pragma once

#include <mpi.h>

#include "absl/status/statusor.h"
#include "osc/world.h"

namespace osc::mpi {

// Collective the first time; the communicator then keeps the world.
absl::StatusOr<World> WorldOf(MPI_Comm comm);

// The host's polling serves osc only while some window is open.
void CountOpenWindows(int change);

// Lets the host move its messages for one round.
void MoveHost();

// A request of the host's that stays pending until MPI_Grequest_complete, and has an empty status.
MPI_Request StartGeneralizedRequest();

}  // namespace osc::mpi
