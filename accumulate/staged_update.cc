#include "accumulate/staged_update.h"

#include <algorithm>
#include <array>
#include <bit>
#include <memory>
#include <optional>
#include <vector>

#include "transport/error.h"

namespace osc::accumulate {
namespace {

using transport::Clock;
using transport::Destination;
using transport::KeptPattern;
using transport::Pattern;
using transport::Place;
using transport::RemoteRegion;
using transport::Source;

constexpr uint64_t kLongestPiece = 4 * transport::kPieceSize;

class StagedPiece final : public transport::Errand {
 public:
  StagedPiece(transport::Port& port, int rank, size_t stripes_offset, const Update& update,
              const Place& place, const Source* source, const Destination* result)
      : port_(port),
        rank_(rank),
        stripes_offset_(stripes_offset),
        update_(update),
        pattern_(place.pattern),
        place_{place.offset, pattern_.get(), place.position, place.size},
        missing_(StripesFor(place)),
        cells_(place.size),
        operand_(source != nullptr ? place.size : 0) {
    if (source != nullptr) Pack(source->pattern, source->base, place.position, operand_);
    if (update.compare != nullptr) {
      std::memcpy(compare_.data(), update.compare, SizeOf(update.type));
      update_.compare = compare_.data();
    }
    if (result == nullptr) return;
    result_pattern_.emplace(result->pattern);
    result_ = result->base;
  }

  absl::StatusOr<bool> Advance() override {
    while (true) {
      OSC_ASSIGN_OR_RETURN(const bool ready, Ready());
      if (!ready || stage_ == Stage::kDone) return ready;
      OSC_RETURN_IF_ERROR(Step());
    }
  }

 private:
  // Each names the step that follows once the transfers under way have ended.
  enum class Stage : uint8_t { kLock, kCheckLocks, kReduce, kUnlock, kDone };

  RemoteRegion& control() const { return *port_.member(rank_).nic_control; }
  RemoteRegion& data() const { return *port_.member(rank_).nic_data; }
  absl::Status Blame(const absl::Status& status) const {
    return transport::RankIsGone(rank_, status);
  }

  absl::StatusOr<bool> Ready() {
    if (stage_ == Stage::kLock && asked_ == 0) return Clock::now() >= not_before_;
    const bool moves_data = stage_ == Stage::kReduce || stage_ == Stage::kUnlock;
    const absl::StatusOr<bool> flushed = (moves_data ? data() : control()).Flush();
    OSC_RETURN_IF_ERROR(Blame(flushed.status()));
    if (*flushed && stage_ == Stage::kLock) asked_ = 0;
    return *flushed && Clock::now() >= not_before_;
  }

  absl::Status Step() {
    switch (stage_) {
      case Stage::kLock:
        stage_ = Stage::kCheckLocks;
        return Swap(missing_, 0, Stripes::NameOf(port_.rank()));
      case Stage::kCheckLocks:
        return CheckLocks();
      case Stage::kReduce:
        return Reduce();
      default:
        stage_ = Stage::kDone;
        return Release(held_);
    }
  }

  absl::Status Swap(Stripes::Set set, uint64_t expected, uint64_t desired) {
    for (asked_ = set; set != 0; set &= set - 1) {
      const auto stripe = static_cast<uint32_t>(std::countr_zero(set));
      OSC_RETURN_IF_ERROR(Blame(control().CompareSwap(stripes_offset_ + Stripes::OffsetOf(stripe),
                                                      expected, desired, &holders_[stripe])));
    }
    return absl::OkStatus();
  }

  absl::Status Release(Stripes::Set set) {
    held_ &= ~set;
    return Swap(set, Stripes::NameOf(port_.rank()), 0);
  }

  absl::Status CheckLocks() {
    for (uint32_t stripe = 0; stripe < Stripes::kCount; ++stripe) {
      if (holders_[stripe] == 0) held_ |= asked_ & (Stripes::Set{1} << stripe);
    }
    missing_ &= ~held_;
    if (missing_ == 0) return Fetch();
    const int first = std::countr_zero(missing_);
    const uint64_t holder = holders_[static_cast<size_t>(first)] - 1;
    if (holder >= static_cast<uint64_t>(port_.size())) {
      return Error(ErrorClass::kOther, "a lock word has been overwritten");
    }
    OSC_RETURN_IF_ERROR(port_.Health(static_cast<int>(holder), /*probe=*/true));
    // Waiting with lower stripes only, no two origins can wait for each other.
    const Stripes::Set higher = held_ >> first << first;
    missing_ |= higher;
    not_before_ = Clock::now() + pause_.Next();
    stage_ = Stage::kLock;
    return Release(higher);
  }

  template <typename Byte>
  absl::Status MoveCells(Byte* cells) {
    const transport::Buffer<Byte> buffer = {transport::Displace(cells, 0 - place_.position),
                                            Pattern::Bytes(place_.position + place_.size)};
    return Blame(StartRuns(data(), place_, buffer));
  }

  absl::Status Fetch() {
    stage_ = Stage::kReduce;
    const bool overwrites = update_.op == Op::kReplace && !result_pattern_;
    return overwrites ? absl::OkStatus() : MoveCells(cells_.data());
  }

  absl::Status Reduce() {
    stage_ = Stage::kUnlock;
    if (result_pattern_) Unpack(result_pattern_->get(), result_, place_.position, cells_);
    if (update_.op == Op::kNoOp) return absl::OkStatus();
    UpdatePiece(update_, cells_.data(), {0, Pattern::Bytes(place_.size), 0, place_.size},
                operand_.data(), nullptr);
    return MoveCells<const std::byte>(cells_.data());
  }

  transport::Port& port_;
  const int rank_;
  const size_t stripes_offset_;
  Update update_;
  std::array<std::byte, sizeof(uint64_t)> compare_ = {};
  const KeptPattern pattern_;
  const Place place_;
  std::optional<KeptPattern> result_pattern_;
  std::byte* result_ = nullptr;

  Stage stage_ = Stage::kLock;
  Stripes::Set missing_;
  Stripes::Set held_ = 0;
  Stripes::Set asked_ = 0;
  std::array<uint64_t, Stripes::kCount> holders_ = {};
  Clock::time_point not_before_;
  transport::GrowingPause pause_;
  std::vector<std::byte> cells_;
  std::vector<std::byte> operand_;
};

}  // namespace

absl::Status StageUpdate(transport::Port& port, int rank, size_t stripes_offset,
                         const Update& update, const transport::Access& target,
                         const Source* source, const Destination* result) {
  const uint64_t step = transport::StepFor(target.pattern, kLongestPiece);
  for (uint64_t position = 0; position < target.size; position += step) {
    const Place place = {target.offset, target.pattern, position,
                         std::min(step, target.size - position)};
    OSC_RETURN_IF_ERROR(port.RouteTo(rank).AddErrand(
        std::make_unique<StagedPiece>(port, rank, stripes_offset, update, place, source, result),
        /*fetches=*/result != nullptr));
  }
  return absl::OkStatus();
}

}  // namespace osc::accumulate
