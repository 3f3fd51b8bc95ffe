// tools.h for libosc_mpi.so.
#include "osc/mpi/check/start.h"
#include "osc/mpi/host.h"
#include "osc/mpi/tools.h"

namespace osc::mpi {

void StartTools() {
  if (StartProcessTools()) {
    Die("OSC_CHECK=1 needs libosc_mpi_check.so in place of libosc_mpi.so, to see how MPI's "
        "messages order the ranks");
  }
}

void* FollowerOf(const char* /*name*/) { return nullptr; }

}  // namespace osc::mpi
