// The work for one target that needs neither the stream nor the target's CPU: transfers through a
// RemoteRegion, and errands made of such transfers. Used under the engine's lock.
#pragma once

#include <cstddef>
#include <cstdint>
#include <list>
#include <memory>

#include "absl/status/statusor.h"
#include "transport/access.h"
#include "transport/transport.h"

namespace osc::transport {

// A put of up to this size has read its source when it returns, whichever way it goes.
inline constexpr size_t kAlwaysCopied = 64;

// Start the transfers for a place. Its position counts in the local buffer too.
absl::Status StartRuns(RemoteRegion& region, const Place& place, const Source& source);
absl::Status StartRuns(RemoteRegion& region, const Place& place, const Destination& destination);

// How many bytes of the pattern make a few hundred runs: a multiple of every element's size, and at
// most `limit`.
uint64_t StepFor(const Pattern& pattern, uint64_t limit);

// Several steps of direct transfers, from a layer above.
class Errand {
 public:
  virtual ~Errand() = default;
  // Goes as far as it can without waiting, and returns whether it has finished. An error fails the
  // window.
  virtual absl::StatusOr<bool> Advance() = 0;
};

class Direct {
 public:
  // A point to wait for. The default is all that is under way, complete at both ends.
  struct Mark {
    uint64_t transfers = UINT64_MAX;
    uint64_t errands = UINT64_MAX;
    bool local = false;
  };

  // `region` may be null. With `always`, no transfer prefers the stream.
  Direct(RemoteRegion* region, bool always) : region_(region), always_(always) {}

  // A small transfer rides with the stream while that has work outstanding, which it must not pass.
  bool Suits(const Access& target, const Pattern& local, bool stream_idle) const;
  // False once the region has withdrawn its direct path, which leaves transfers to the stream.
  bool usable() const {
    return region_ != nullptr && (always_ || region_->direct_threshold() != SIZE_MAX);
  }
  // Whether transfers end within the call, so that this CPU does all their work.
  bool blocks() const { return region_ != nullptr && !always_ && Blocks(*region_); }
  static bool Blocks(const RemoteRegion& region) { return region.copy_limit() == SIZE_MAX; }
  // The size below which no transfer suits, or kPieceSize if that is less.
  uint64_t SmallestTransfer() const;
  template <typename Byte>
  absl::Status Start(const Place& place, const Buffer<Byte>& buffer) {
    started_ += CostOf(place, buffer.pattern);
    return StartRuns(*region_, place, buffer);
  }

  // Errands run one at a time, in order. Only one that `fetches` holds up a local mark.
  void Add(std::unique_ptr<Errand> errand, bool fetches);
  // Returns whether any finished.
  absl::StatusOr<bool> AdvanceErrands();
  bool has_errands() const { return !errands_.empty(); }

  Mark RemoteMark() const { return {started_, errands_added_}; }
  Mark LocalMark() const { return {started_, last_fetching_errand_, true}; }
  // What must be reached before more is added, to bound what is under way.
  Mark RoomMark() const;
  absl::StatusOr<bool> Reached(const Mark& mark);
  bool pending() const { return landed_ != started_ || has_errands(); }

  // Once the regions are gone. What was under way is never reached.
  void Cancel();

 private:
  static uint64_t CostOf(const Place& place, const Pattern& local);

  RemoteRegion* region_;
  const bool always_;
  // In the cost of transfers.
  uint64_t started_ = 0;
  uint64_t released_ = 0;
  uint64_t landed_ = 0;
  std::list<std::unique_ptr<Errand>> errands_;
  uint64_t errands_added_ = 0;
  uint64_t errands_done_ = 0;
  uint64_t last_fetching_errand_ = 0;
};

}  // namespace osc::transport
