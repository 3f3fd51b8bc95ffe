// How the checkers of one window's ranks talk: clocks left at a target for whoever synchronizes
// through it, clocks sent with a signal, and reports for the target to check.
//
//   exchange.Release(target, kExclusiveSlot, *Now(), /*confirm=*/false);  // before an unlock
//   exchange.Acquire(target, kExclusiveSlot);                             // after a lock
//
// Used under the engine's lock. A wait that a failure ends just returns: the program's own call
// reports the failure.
#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <string>
#include <utility>

#include "debug/channel.h"
#include "debug/check/clock.h"
#include "debug/check/footprint.h"

namespace osc::debug {

// A set of the clocks in a rank's control block. Cells and counters share them by a hash, which can
// only add ordering.
using Slots = uint64_t;
inline constexpr int kCellSlotCount = 43;
inline constexpr Slots kCellSlots = (Slots{1} << kCellSlotCount) - 1;
// For updates of many cells.
inline constexpr Slots kWideSlot = Slots{1} << 43;
inline constexpr Slots kExclusiveSlot = Slots{1} << 44;
inline constexpr Slots kSharedSlot = Slots{1} << 45;
inline constexpr Slots kSyncSlot = Slots{1} << 46;
inline Slots CounterSlot(uint64_t counter) { return Slots{1} << (47 + counter % 17); }
// All cell slots if the span is long.
Slots CellSlots(const Span& span);

class Exchange final : private Listener {
 public:
  enum class Signal : uint8_t { kPost, kComplete, kEvenRound, kOddRound };
  struct Heard {
    uint64_t count = 0;
    Times times;
    std::string note;
  };
  // Returns false if the report is malformed.
  using Reviewer = std::function<bool(int origin, transport::Reader& report)>;

  static size_t ControlSize() { return 64 * HandCount() * sizeof(uint64_t); }

  // The slots lie `offset` bytes into each control block.
  Exchange(Channel& channel, size_t offset, Reviewer reviewer);

  // Later records to the rank find the clock there; with `confirm`, so does everything else.
  void Release(int rank, Slots slots, const Times& times, bool confirm);
  void Acquire(int rank, Slots slots);

  void Send(int rank, Signal signal, const std::string& note);
  // The rank's signal that answers this call: the first for the first, and so on. Without `wait`,
  // it is null unless the rank has sent it already.
  const Heard* Receive(int rank, Signal signal, bool wait);
  // Collective. Merges all ranks' clocks, and returns each one's `mine`.
  std::string Meet(uint8_t mine);

  // A message for the rank's reviewer starts as this.
  static transport::Writer StartReport();
  void Report(int rank, const transport::Writer& report);
  // Waits until all reports have been reviewed.
  void Settle();

 private:
  struct Peer {
    uint64_t asked = 0;
    uint64_t answered = 0;
    size_t unconfirmed_bytes = 0;
  };
  struct Line {
    Heard heard;
    uint64_t received = 0;
  };

  bool Hear(int sender, transport::Reader& message) override;
  std::atomic<uint64_t>* SlotAt(int rank, int slot) const;
  void Store(int rank, Slots slots, const Times& times);
  Times Load(int rank, Slots slots) const;
  void Tell(int rank, const transport::Writer& message);
  // A round trip, which merges the slots into this process's clock.
  void Ask(int rank, Slots slots);
  void Await(int rank, absl::FunctionRef<bool()> done);

  Channel& channel_;
  transport::Port& port_;
  const size_t offset_;
  const Reviewer reviewer_;
  std::map<int, Peer> peers_;
  std::map<std::pair<int, Signal>, Line> lines_;
  uint64_t meetings_ = 0;
};

}  // namespace osc::debug
