// What an MPI_Win stands for. A handle is a small integer, the same in C and Fortran, and the host
// never sees one.
//
//   int PMPI_Win_sync(MPI_Win win) {
//     return Serve(win, Served::kSynchronizations, [](Window& window) { return window.core.Sync();
//     });
//   }
#pragma once

#include <mpi.h>

#include <array>
#include <atomic>
#include <mutex>
#include <string>
#include <utility>

#include "osc/mpi/attributes.h"
#include "osc/mpi/errors.h"
#include "osc/mpi/host.h"
#include "osc/mpi/statistics.h"
#include "osc/untyped_window.h"

namespace osc::mpi {

struct Window {
  explicit Window(UntypedWindow made) : core(std::move(made)) {}

  int Raise(const Failure& failure) const { return error_handler.Raise(handle, failure); }
  [[gnu::cold]] int RaiseStatus(const absl::Status& status) const;
  [[gnu::cold]] int RaiseNullArgument(const char* call) const;
  int Report(const absl::Status& status) const {
    return status.ok() ? MPI_SUCCESS : RaiseStatus(status);
  }

  UntypedWindow core;
  MPI_Win handle = MPI_WIN_NULL;
  MPI_Group group = MPI_GROUP_NULL;
  WindowErrorHandler error_handler;
  Attributes attributes;
  std::mutex name_mutex;
  std::string name;
};

// Clear of every MPI's MPI_WIN_NULL.
inline constexpr uintptr_t kFirstWindowHandle = 0x30000000;
inline constexpr size_t kMaxWindows = size_t{1} << 18;
[[gnu::visibility("hidden")]] extern std::array<std::atomic<Window*>, kMaxWindows> windows;

// Null unless `handle` is an open window.
inline Window* FindWindow(MPI_Win handle) {
  const uintptr_t index = BitsOf(handle) - kFirstWindowHandle;
  return index < kMaxWindows ? windows[index].load(std::memory_order_acquire) : nullptr;
}

// The same for a path that counts nothing, so also null if calls are being counted.
inline Window* FindWindowUncounted(MPI_Win handle) {
  return statistics.enabled ? nullptr : FindWindow(handle);
}

[[gnu::cold]] int RaiseBadWindow();

// Runs `call`, which returns an MPI code, on the window.
template <typename Call>
[[gnu::always_inline]] inline int WithWindow(MPI_Win handle, Call call) {
  Window* const window = FindWindow(handle);
  if (window == nullptr) [[unlikely]]
    return RaiseBadWindow();
  return call(*window);
}

// Counts and runs `call`, and hands the status that it returns to the window's error handler.
template <typename Call>
[[gnu::always_inline]] inline int Serve(MPI_Win handle, Served kind, Call call) {
  Window* const window = FindWindow(handle);
  if (window == nullptr) [[unlikely]]
    return RaiseBadWindow();
  Count(kind);
  return window->Report(call(*window));
}

// Swaps MPI's and osc's null ranks, so that every other negative rank stays invalid.
inline int RankOf(int rank) {
  if (rank >= 0) [[likely]]
    return rank;
  if (rank == MPI_PROC_NULL) return kProcNull;
  return rank == kProcNull ? MPI_PROC_NULL : rank;
}

}  // namespace osc::mpi
