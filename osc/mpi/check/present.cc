// Starts and stops following the host, in libosc_mpi_check.so.
#include <atomic>
#include <cstdlib>

#include "osc/mpi/check/follow.h"
#include "osc/mpi/check/ledger.h"
#include "osc/mpi/check/start.h"
#include "osc/mpi/tools.h"
#include "osc/mpi/window.h"

namespace osc::mpi {
namespace {

std::atomic<bool> following = false;

// Whoever loads this library wants the checker, unless they say otherwise.
[[gnu::constructor]] void CheckByDefault() { setenv("OSC_CHECK", "1", /*replace=*/0); }

// MPI_Finalize deletes the attributes of MPI_COMM_SELF latest first, so this follows the program's.
int Stop(MPI_Comm /*comm*/, int /*keyval*/, void* /*value*/, void* /*extra*/) {
  for (const std::atomic<Window*>& slot : windows) {
    if (const Window* const window = slot.load()) window->core.state().tools.Settle();
  }
  following = false;
  ledger().Close();
  return MPI_SUCCESS;
}

}  // namespace

bool Following() { return following.load(std::memory_order_acquire); }

void StartTools() {
  if (!StartProcessTools() || Following()) return;
  ledger().Open();
  int keyval = MPI_KEYVAL_INVALID;
  PMPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, Stop, &keyval, nullptr);
  PMPI_Comm_set_attr(MPI_COMM_SELF, keyval, nullptr);
  following = true;
}

}  // namespace osc::mpi
