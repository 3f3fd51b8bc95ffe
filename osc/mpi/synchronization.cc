// Fence, post-start-complete-wait, locks and flushes.
#include <algorithm>
#include <numeric>

#include "absl/container/inlined_vector.h"
#include "osc/mpi/runtime.h"
#include "osc/mpi/window.h"

namespace osc::mpi {
namespace {

// A bit that MPI does not define becomes one that osc refuses.
Assertions AssertionsOf(int modes) {
  if (modes == 0) [[likely]]
    return 0;
  Assertions assertions = 0;
  const auto move = [&](int mode, Assertions assertion) {
    if ((modes & mode) != 0) assertions |= assertion;
    modes &= ~mode;
  };
  move(MPI_MODE_NOCHECK, kNoCheck);
  move(MPI_MODE_NOSTORE, kNoStore);
  move(MPI_MODE_NOPUT, kNoPut);
  move(MPI_MODE_NOPRECEDE, kNoPrecede);
  move(MPI_MODE_NOSUCCEED, kNoSucceed);
  return modes == 0 ? assertions : static_cast<Assertions>(-1);
}

using Ranks = absl::InlinedVector<int, 32>;

// The window's ranks for the members of `group`.
absl::Status Translate(const Window& window, MPI_Group group, Ranks& ranks) {
  int size = 0;
  if (group == MPI_GROUP_NULL || PMPI_Group_size(group, &size) != MPI_SUCCESS) {
    return Error(ErrorClass::kGroup, "the handle is not a group");
  }
  if (size == 0) return absl::OkStatus();
  Ranks members(static_cast<size_t>(size));
  std::iota(members.begin(), members.end(), 0);
  ranks.resize(members.size());
  PMPI_Group_translate_ranks(group, size, members.data(), window.group, ranks.data());
  if (!std::ranges::contains(ranks, MPI_UNDEFINED)) return absl::OkStatus();
  return Error(ErrorClass::kGroup, "the group holds a process that is not in the window");
}

template <typename Call>
[[gnu::always_inline]] inline int Synchronize(MPI_Win win, Call call) {
  return Serve(win, Served::kSynchronizations, call);
}

}  // namespace
}  // namespace osc::mpi

using osc::mpi::AssertionsOf;
using osc::mpi::RankOf;
using osc::mpi::Synchronize;
using osc::mpi::Window;

int PMPI_Win_fence(int modes, MPI_Win win) {
  return Synchronize(win, [=](Window& window) { return window.core.Fence(AssertionsOf(modes)); });
}
OSC_ALSO_AS_MPI(Win_fence);

int PMPI_Win_post(MPI_Group group, int modes, MPI_Win win) {
  return Synchronize(win, [=](Window& window) {
    osc::mpi::Ranks origins;
    OSC_RETURN_IF_ERROR(osc::mpi::Translate(window, group, origins));
    return window.core.Post(origins, AssertionsOf(modes));
  });
}
OSC_ALSO_AS_MPI(Win_post);

int PMPI_Win_start(MPI_Group group, int modes, MPI_Win win) {
  return Synchronize(win, [=](Window& window) {
    osc::mpi::Ranks targets;
    OSC_RETURN_IF_ERROR(osc::mpi::Translate(window, group, targets));
    return window.core.Start(targets, AssertionsOf(modes));
  });
}
OSC_ALSO_AS_MPI(Win_start);

int PMPI_Win_test(MPI_Win win, int* done) {
  return Synchronize(win, [=](Window& window) -> absl::Status {
    if (done == nullptr) return Error(osc::ErrorClass::kArg, "MPI_Win_test: an argument is null");
    OSC_ASSIGN_OR_RETURN(*done, window.core.Test());
    // A program that polls here may have messages that its origins are waiting for.
    if (*done == 0) osc::mpi::MoveHost();
    return absl::OkStatus();
  });
}
OSC_ALSO_AS_MPI(Win_test);

[[gnu::flatten]] int PMPI_Win_lock(int type, int rank, int modes, MPI_Win win) {
  return Synchronize(win, [=](Window& window) {
    if (type != MPI_LOCK_SHARED && type != MPI_LOCK_EXCLUSIVE) [[unlikely]] {
      return Error(osc::ErrorClass::kLockType, "MPI_Win_lock: neither shared nor exclusive");
    }
    return window.core.Lock(
        type == MPI_LOCK_SHARED ? osc::LockType::kShared : osc::LockType::kExclusive, RankOf(rank),
        AssertionsOf(modes));
  });
}
OSC_ALSO_AS_MPI(Win_lock);

int PMPI_Win_lock_all(int modes, MPI_Win win) {
  return Synchronize(win, [=](Window& window) { return window.core.LockAll(AssertionsOf(modes)); });
}
OSC_ALSO_AS_MPI(Win_lock_all);

[[gnu::flatten]] int PMPI_Win_unlock(int rank, MPI_Win win) {
  return Synchronize(win, [=](Window& window) { return window.core.Unlock(RankOf(rank)); });
}
OSC_ALSO_AS_MPI(Win_unlock);

// On mapped memory a flush is one fence, which takes less time than a stack frame.
#define OSC_FLUSH(name, Method)                                                                  \
  [[gnu::noinline]] static int Method##Any(int rank, MPI_Win win) {                              \
    return Synchronize(win, [=](Window& window) { return window.core.Method(RankOf(rank)); });   \
  }                                                                                              \
  int PMPI_Win_##name(int rank, MPI_Win win) {                                                   \
    const Window* const window = osc::mpi::FindWindowUncounted(win);                             \
    if (window == nullptr || !window->core.CompletesAtOnce(rank)) return Method##Any(rank, win); \
    osc::transport::FullFence();                                                                 \
    return MPI_SUCCESS;                                                                          \
  }                                                                                              \
  OSC_ALSO_AS_MPI(Win_##name)

OSC_FLUSH(flush, Flush);
OSC_FLUSH(flush_local, FlushLocal);

#define OSC_CALL_ON_WINDOW(name, Method)                                          \
  int PMPI_Win_##name(MPI_Win win) {                                              \
    return Synchronize(win, [](Window& window) { return window.core.Method(); }); \
  }                                                                               \
  OSC_ALSO_AS_MPI(Win_##name)

OSC_CALL_ON_WINDOW(complete, Complete);
OSC_CALL_ON_WINDOW(wait, Wait);
OSC_CALL_ON_WINDOW(unlock_all, UnlockAll);
OSC_CALL_ON_WINDOW(flush_all, FlushAll);
OSC_CALL_ON_WINDOW(flush_local_all, FlushLocalAll);
OSC_CALL_ON_WINDOW(sync, Sync);
