// The part of the epochs in epoch.h that is not a template.
#pragma once

#include <atomic>
#include <cstdint>
#include <utility>

#include "absl/status/status.h"
#include "osc/untyped_window.h"

namespace osc::internal {

// What epochs do whatever their element type, out of line.
class EpochBase {
 public:
  enum class Kind : uint8_t { kClosed, kFence, kAccess, kExposure, kLock, kLockAll };

  EpochBase(UntypedWindow& window, Kind kind, int first, int count)
      : lanes_(window.state().lanes.data()),
        first_(first),
        // Only the untyped window knows which ranks a Start has opened.
        count_(kind == Kind::kAccess ? 0 : static_cast<unsigned>(count)),
        kind_(kind),
        window_(&window) {}
  EpochBase(EpochBase&& other) noexcept
      : lanes_(other.lanes_),
        first_(other.first_),
        count_(std::exchange(other.count_, 0)),
        kind_(std::exchange(other.kind_, Kind::kClosed)),
        window_(other.window_),
        error_(other.TakeError()) {}
  EpochBase& operator=(EpochBase&&) = delete;
  // A lock is released. Any other epoch would have to wait for peers, so the window fails instead.
  ~EpochBase() {
    if (kind_ != Kind::kClosed || error_.load(std::memory_order_relaxed)) [[unlikely]]
      Abandon();
  }

 protected:
  // Null unless the epoch covers the rank.
  const Lane* LaneOf(int rank) const {
    return static_cast<unsigned>(rank) - static_cast<unsigned>(first_) < count_ ? lanes_ + rank
                                                                                : nullptr;
  }
  // Runs an operation on the untyped window, if the epoch allows it.
  template <typename Call>
  [[gnu::always_inline]] absl::Status Try(int rank, Call call) {
    if (LaneOf(rank) == nullptr) [[unlikely]]
      OSC_RETURN_IF_ERROR(CheckCovers(rank));
    return call(*window_);
  }
  // The same, keeping its error for the next flush or the close.
  template <typename Call>
  [[gnu::always_inline]] void Defer(int rank, Call call) {
    if (absl::Status status = Try(rank, call); !status.ok()) [[unlikely]]
      Keep(std::move(status));
  }
  // The same behind an inline path. Arguments travel in registers, where captures would be copied
  // through the stack.
  template <typename Call, typename... Arguments>
  [[gnu::noinline]] void DeferOutOfLine(int rank, Call call, Arguments... arguments) {
    Defer(rank, [&](UntypedWindow& window) { return call(window, arguments...); });
  }
  // The first refused transfer, or else `status`.
  absl::Status Report(absl::Status status) {
    if (error_.load(std::memory_order_relaxed) == nullptr) [[likely]]
      return status;
    return ReportKept(std::move(status));
  }
  // Marks the epoch closed, and runs the call that closes it.
  template <typename Call>
  absl::Status Finish(Call call) {
    if (kind_ == Kind::kClosed) [[unlikely]]
      return Report(CheckCovers(kProcNull));
    kind_ = Kind::kClosed;
    count_ = 0;
    return Report(call(*window_));
  }
  [[gnu::always_inline]] absl::Status Unlock() {
    if (kind_ != Kind::kLock || count_ == 0 || error_.load(std::memory_order_relaxed) != nullptr ||
        !window_->state().synchronizer.TryUnlock(first_)) [[unlikely]] {
      return UnlockSlowly();
    }
    kind_ = Kind::kClosed;
    count_ = 0;
    return absl::OkStatus();
  }

 private:
  absl::Status UnlockSlowly();
  absl::Status* TakeError() {
    return error_.load(std::memory_order_relaxed) == nullptr ? nullptr : error_.exchange(nullptr);
  }
  absl::Status CheckCovers(int rank) const;
  void Keep(absl::Status error);
  absl::Status ReportKept(absl::Status status);
  void Abandon();

  const Lane* lanes_;
  int first_;
  unsigned count_;
  Kind kind_;
  UntypedWindow* window_;
  // Owned.
  std::atomic<absl::Status*> error_ = nullptr;
};

}  // namespace osc::internal
