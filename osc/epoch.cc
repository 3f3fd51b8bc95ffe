#include "osc/epoch.h"

#include <memory>

#include "absl/strings/str_cat.h"

namespace osc {
namespace internal {

absl::Status EpochBase::CheckCovers(int rank) const {
  const WindowState& state = window_->state();
  if (kind_ == Kind::kClosed) {
    return state.Describe("A call", Error(ErrorClass::kRmaSync, "its epoch is closed"));
  }
  // The untyped window would allow it if some other epoch has locked that rank.
  if (kind_ == Kind::kLock && state.HasRank(rank)) {
    return state.Describe(
        "A call", rank, Error(ErrorClass::kRmaSync, absl::StrCat("its epoch locks rank ", first_)));
  }
  return absl::OkStatus();
}

void EpochBase::Keep(absl::Status error) {
  auto* const kept = new absl::Status(std::move(error));
  if (absl::Status* none = nullptr; !error_.compare_exchange_strong(none, kept)) delete kept;
}

absl::Status EpochBase::ReportKept(absl::Status status) {
  const std::unique_ptr<absl::Status> kept(TakeError());
  if (kept == nullptr) return status;
  // There is room for only one error in the answer.
  window_->state().Leave(status);
  return *kept;
}

absl::Status EpochBase::UnlockSlowly() {
  const bool all = kind_ == Kind::kLockAll;
  return Finish(
      [&](UntypedWindow& window) { return all ? window.UnlockAll() : window.Unlock(first_); });
}

void EpochBase::Abandon() {
  absl::Status status;
  if (kind_ == Kind::kLock || kind_ == Kind::kLockAll) {
    status = UnlockSlowly();
  } else if (kind_ != Kind::kClosed) {
    window_->state().Abandon("an epoch without closing it");
  }
  if (const std::unique_ptr<absl::Status> kept(TakeError()); kept) window_->state().Leave(*kept);
  window_->state().Leave(status);
}

}  // namespace internal

absl::StatusOr<bool> ExposureEpoch::TryClose() {
  absl::StatusOr<bool> closed = false;
  OSC_RETURN_IF_ERROR(Try(kProcNull, [&](UntypedWindow& window) {
    closed = window.Test();
    return absl::OkStatus();
  }));
  if (!closed.value_or(true)) return false;
  OSC_RETURN_IF_ERROR(Finish([&](UntypedWindow& /*window*/) { return closed.status(); }));
  return true;
}

}  // namespace osc
