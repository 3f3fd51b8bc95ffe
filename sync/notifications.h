// Counters that an origin raises at a target behind its data, and the target's waits for them.
//
//   OSC_RETURN_IF_ERROR(notifications.Raise(target, /*counter=*/3));  // after a put
//   OSC_RETURN_IF_ERROR(notifications.Wait(/*counter=*/3, /*count=*/1));  // at the target
//
// A notification is an atomic add where the counter is mapped and no data is under way, and
// otherwise a record that follows the data. The methods take the engine's lock when they need it.
#pragma once

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <span>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "sync/modes.h"
#include "sync/synchronizer.h"
#include "transport/port.h"

namespace osc::sync {

class Notifications final : private transport::Handler {
 public:
  using Counters = std::array<std::atomic<uint64_t>, kNotificationCounters>;

  // The counters lie `offset` bytes into each control block.
  Notifications(transport::Port& port, Synchronizer& synchronizer, size_t offset);

  // Ranks and counters must be in range.
  absl::Status Raise(int rank, int counter) { return Raise(rank, counter, {}); }
  // For an access to a dynamic window, which only its target can refuse.
  absl::Status RaiseIfAttached(int rank, int counter, uint64_t address,
                               const transport::Pattern& pattern);
  absl::StatusOr<uint64_t> Read(int counter, bool reset);
  absl::Status Wait(int counter, uint64_t count);
  // For memory that a plain store may change, which wakes nobody.
  absl::Status WaitForStore(absl::FunctionRef<bool()> done);

  // This rank's. The window must be open.
  uint64_t value(int counter) const { return CounterOf(port_.rank(), counter).load(); }

 private:
  // Addresses in a dynamic window. The target drops the notification unless they are attached.
  struct Condition {
    uint64_t address;
    uint64_t size;
  };

  absl::Status Raise(int rank, int counter, const Condition& condition);
  bool Handle(transport::Server& server, const transport::Record& record,
              std::span<const std::byte> body) override;
  std::atomic<uint64_t>& CounterOf(int rank, int counter) const {
    return (*reinterpret_cast<Counters*>(port_.member(rank).control +
                                         offset_))[static_cast<size_t>(counter)];
  }
  // Returns whether the rank needs waking.
  bool Add(int rank, int counter);
  absl::Status AwaitAnyRank(absl::FunctionRef<bool()> done, bool naps);

  transport::Port& port_;
  Synchronizer& synchronizer_;
  const size_t offset_;
};

}  // namespace osc::sync
