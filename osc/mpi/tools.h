// Where the drop-in meets the debugging tools. libosc_mpi_check.so follows the host's messages and
// collectives for the race checker, and libosc_mpi.so does not; each links its own definitions.
#pragma once

namespace osc::mpi {

// Once the host is initialized.
void StartTools();

// The function that stands in front of the host's call of this name, or null.
void* FollowerOf(const char* name);

}  // namespace osc::mpi
