// What a window is made of. Internal: it is a header only so that the fast paths can be inline.
#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <mutex>
#include <vector>

#include "absl/container/flat_hash_set.h"
#include "absl/status/statusor.h"
#include "accumulate/accumulator.h"
#include "debug/window_tools.h"
#include "osc/hints.h"
#include "osc/world.h"
#include "sync/notifications.h"
#include "sync/synchronizer.h"
#include "transport/port.h"

namespace osc::internal {

// The direct way to one rank's memory. Its reach is zero if there is none, so that one comparison
// checks both the bounds and the route.
struct Lane {
  // Updates one element, unless its stripe is taken.
  [[gnu::always_inline]] bool TryUpdate(const accumulate::Update& update, uint64_t offset,
                                        const void* source, void* result) const {
    accumulate::Stripes& locks = *stripes;
    const uint32_t stripe = accumulate::Stripes::Of(offset);
    std::byte* const target = base + offset;
    if (!locks.TryLock(stripe, origin)) [[unlikely]]
      return false;
    accumulate::UpdateOne(update, target, static_cast<const std::byte*>(source),
                          static_cast<std::byte*>(result));
    locks.Unlock(stripe);
    return true;
  }
  // The same for the `size` bytes of whole elements at `at`, if they lie in one stripe.
  [[gnu::always_inline]] bool TryUpdateRun(const accumulate::Update& update, const std::byte* at,
                                           size_t size, const void* source, void* result) const {
    using accumulate::Stripes;
    const auto offset = static_cast<uint64_t>(at - base);
    if (size == 0 || offset % Stripes::kWidth + size > Stripes::kWidth ||
        !stripes->TryLock(Stripes::Of(offset), origin)) {
      return false;
    }
    accumulate::UpdateRun(update, base + offset, size, static_cast<const std::byte*>(source),
                          static_cast<std::byte*>(result));
    stripes->Unlock(Stripes::Of(offset));
    return true;
  }

  std::byte* base = nullptr;
  // The reach in displacement units, and in bytes.
  uint64_t cells = 0;
  uint64_t bytes = 0;
  uint64_t disp_unit = 1;
  accumulate::Stripes* stripes = nullptr;
  int origin = 0;
  // Nothing in the window travels in messages, so a flush is only a fence.
  bool quiet = false;
  // The rank is reached through a route, on which small operations may be queued unobserved.
  bool queues = false;
};

class WindowState {
 public:
  struct Recipe {
    const char* call;
    Flavor flavor;
    void* base = nullptr;
    int64_t size = 0;
    int64_t disp_unit = 1;
    size_t alignment = 1;
  };
  static absl::StatusOr<std::shared_ptr<WindowState>> Make(const Group& group, const Recipe& recipe,
                                                           const Hints& hints);

  explicit WindowState(const Group& members);

  bool HasRank(int rank) const { return static_cast<unsigned>(rank) < ranks; }
  const Lane& lane(int rank) const { return lanes[static_cast<size_t>(rank)]; }

  // Puts the call and the ranks before an error's cause.
  absl::Status Describe(const char* call, absl::Status status) const {
    return status.ok() ? absl::OkStatus() : DescribeError(call, nullptr, status);
  }
  absl::Status Describe(const char* call, int target, absl::Status status) const {
    return status.ok() ? absl::OkStatus() : DescribeError(call, &target, status);
  }
  absl::Status CheckRank(int rank) const;
  // Runs a call where the debugging tools see it, and describes its error.
  template <typename Body>
  absl::Status Run(const debug::Call& call, Body body) {
    absl::Status status = tools.Run(call, body);
    if (status.ok()) [[likely]]
      return status;
    return DescribeError(call.name, call.target == debug::kEveryRank ? nullptr : &call.target,
                         status);
  }
  // The window's ranks for the members of another group.
  absl::StatusOr<std::vector<int>> Translate(const Group& other) const;

  // Waits until direct transfers to the rank have read their sources. The stream copies small ones.
  absl::Status AwaitDirectSources(int rank);

  absl::Status Free();
  // Fails the window on all ranks instead of waiting for them.
  void Abandon(const char* what);
  void Close(bool agreed);
  // Close, but the caller disposes of the memory.
  transport::Remains Shut();

  // An error that its epoch could not report waits here for the next call that can.
  void Leave(const absl::Status& error);
  absl::Status TakeLeftError() {
    return has_left_error_.load(std::memory_order_relaxed) ? TakeLeftErrorSlowly()
                                                           : absl::OkStatus();
  }

  Hints hints();
  absl::Status SetHints(const Hints& hints);

  const Group group;
  const unsigned ranks;
  std::vector<Lane> lanes;
  transport::Port port;
  sync::Synchronizer synchronizer;
  accumulate::Accumulator accumulator;
  sync::Notifications notifications;
  debug::WindowTools tools;

 private:
  absl::StatusOr<transport::PortOptions> OptionsFor(const Recipe& recipe, const Hints& hints);
  void Prepare();
  void FollowName();
  absl::Status DescribeError(const char* call, const int* target, const absl::Status& status) const;
  absl::Status TakeLeftErrorSlowly();
  void CloseInlinePaths();

  std::atomic<bool> has_left_error_ = false;
  // The engine's lock covers these.
  absl::Status left_error_;
  Hints hints_;
};

// A world's windows, for World::Finalize.
class OpenWindows {
 public:
  void Add(WindowState& window);
  void Remove(WindowState& window);
  void SettleAll();
  std::vector<transport::Remains> ShutAll();

 private:
  std::recursive_mutex mutex_;
  absl::flat_hash_set<WindowState*> windows_;
};

}  // namespace osc::internal
