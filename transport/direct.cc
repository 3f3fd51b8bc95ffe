#include "transport/direct.h"

#include <algorithm>
#include <type_traits>
#include <utility>

#include "absl/container/inlined_vector.h"
#include "transport/error.h"
#include "transport/record.h"

namespace osc::transport {
namespace {

// A run counts for this many bytes besides its own, so that the credit bounds their number too.
constexpr uint64_t kRunCost = 2048;
constexpr uint64_t kCredit = 16 * kMaxBulkSize;
constexpr uint64_t kMaxErrands = 64;
constexpr uint64_t kRunsPerStep = 256;
constexpr uint64_t kSmallestStep = 1024;

// Calls `visit` with the offset and length of each run, joining those that touch.
template <typename Visit>
void ForEachRun(const Pattern& pattern, uint64_t position, uint64_t size, Visit visit) {
  if (pattern.contiguous()) return visit(static_cast<uint64_t>(pattern.begin) + position, size);
  uint64_t start = 0;
  uint64_t length = 0;
  ForEachSweep(pattern, position, size, [&](const Sweep& sweep) {
    for (uint64_t i = 0; i < sweep.count; ++i) {
      const uint64_t offset = sweep.OffsetOf(i);
      if (offset != start + length) {
        if (length != 0) visit(start, std::exchange(length, 0));
        start = offset;
      }
      length += sweep.length;
    }
  });
  if (length != 0) visit(start, length);
}

template <typename Byte>
absl::Status StartRun(RemoteRegion& region, uint64_t offset, const Buffer<Byte>& buffer,
                      uint64_t position, uint64_t size) {
  absl::InlinedVector<iovec, 16> parts;
  ForEachRun(buffer.pattern, position, size, [&](uint64_t at, uint64_t length) {
    parts.push_back({const_cast<std::byte*>(Displace(buffer.base, at)), length});
  });
  const std::span whole(static_cast<Byte*>(parts.front().iov_base), size);
  if constexpr (std::is_const_v<Byte>) {
    return parts.size() == 1 ? region.Put(offset, whole) : region.PutGathered(offset, parts);
  } else {
    return parts.size() == 1 ? region.Get(offset, whole) : region.GetScattered(offset, parts);
  }
}

template <typename Byte>
absl::Status StartAll(RemoteRegion& region, const Place& place, const Buffer<Byte>& buffer) {
  absl::Status status;
  uint64_t position = place.position;
  ForEachRun(place.pattern, place.position, place.size, [&](uint64_t offset, uint64_t length) {
    if (status.ok()) status = StartRun(region, place.offset + offset, buffer, position, length);
    position += length;
  });
  return status;
}

}  // namespace

absl::Status StartRuns(RemoteRegion& region, const Place& place, const Source& source) {
  return StartAll(region, place, source);
}

absl::Status StartRuns(RemoteRegion& region, const Place& place, const Destination& destination) {
  return StartAll(region, place, destination);
}

uint64_t StepFor(const Pattern& pattern, uint64_t limit) {
  const uint64_t step = std::min(pattern.MeanRun(), limit / kRunsPerStep) * kRunsPerStep;
  return std::max(step / kSmallestStep, uint64_t{1}) * kSmallestStep;
}

uint64_t Direct::SmallestTransfer() const {
  if (region_ == nullptr) return kPieceSize;
  if (always_) return 0;
  return region_->copy_limit() < kAlwaysCopied ? kPieceSize
                                               : std::min(region_->direct_threshold(), kPieceSize);
}

bool Direct::Suits(const Access& target, const Pattern& local, bool stream_idle) const {
  if (region_ == nullptr) return false;
  if (always_) return true;
  const uint64_t smallest = SmallestTransfer();
  // A threshold stands for a cost of each call, which a series of small ones saves in a batch.
  const bool batches = !stream_idle || (smallest != 0 && pending());
  if (target.size < (batches ? kPieceSize : smallest)) return false;
  return target.size >= region_->direct_threshold() &&
         std::min(target.pattern.MeanRun(), local.MeanRun()) >= region_->run_threshold();
}

uint64_t Direct::CostOf(const Place& place, const Pattern& local) {
  const uint64_t runs = 1 + place.size / std::min(place.pattern.MeanRun(), local.MeanRun());
  return place.size + runs * kRunCost;
}

void Direct::Add(std::unique_ptr<Errand> errand, bool fetches) {
  errands_.push_back(std::move(errand));
  ++errands_added_;
  if (fetches) last_fetching_errand_ = errands_added_;
}

absl::StatusOr<bool> Direct::AdvanceErrands() {
  const uint64_t before = errands_done_;
  while (has_errands()) {
    OSC_ASSIGN_OR_RETURN(const bool finished, errands_.front()->Advance());
    if (!finished) break;
    errands_.pop_front();
    ++errands_done_;
  }
  return errands_done_ != before;
}

Direct::Mark Direct::RoomMark() const {
  return {started_ - std::min(started_, kCredit),
          errands_added_ - std::min(errands_added_, kMaxErrands)};
}

absl::StatusOr<bool> Direct::Reached(const Mark& mark) {
  uint64_t& reached = mark.local ? released_ : landed_;
  const uint64_t transfers = std::min(mark.transfers, started_);
  if (reached < transfers && region_ != nullptr) {
    OSC_ASSIGN_OR_RETURN(const bool flushed, mark.local ? region_->FlushLocal() : region_->Flush());
    if (flushed) reached = released_ = started_;
  }
  return reached >= transfers && errands_done_ >= std::min(mark.errands, errands_added_);
}

void Direct::Cancel() {
  region_ = nullptr;
  errands_.clear();
}

}  // namespace osc::transport
