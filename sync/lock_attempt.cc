#include "sync/lock_attempt.h"

#include <algorithm>

namespace osc::sync {
namespace {

constexpr std::chrono::microseconds kFirstPatience(500);
constexpr uint32_t kMaxDoublings = 7;

}  // namespace

bool Patience::Exhausted(std::atomic<uint32_t>& passes) {
  const auto now = transport::Clock::now();
  if (!ends_) ends_ = now + kFirstPatience * (1 << std::min(passes.load(), kMaxDoublings));
  if (now < *ends_) return false;
  passes.fetch_add(1);
  return true;
}

bool LockAttempt::Advance() {
  if (stage_ != Stage::kHeld && (type_ == LockType::kShared ? AdvanceReader() : AdvanceWriter())) {
    stage_ = Stage::kHeld;
  }
  return stage_ == Stage::kHeld;
}

bool LockAttempt::AdvanceReader() {
  if (stage_ == Stage::kNew) {
    const uint64_t state = lock_->state.load();
    const bool writers_next =
        (state & LockWords::kWaitingWriters) != 0 && (state & LockWords::kWriter) == 0;
    if (writers_next && !patience_.Exhausted(lock_->passes)) return false;
    lock_->state.fetch_add(LockWords::kReader);
    stage_ = Stage::kQueued;
  }
  return (lock_->state.load() & LockWords::kWriter) == 0;
}

bool LockAttempt::AdvanceWriter() {
  if (stage_ == Stage::kNew) {
    if (TryLock(*lock_, *host_, type_)) return true;
    lock_->state.fetch_add(LockWords::kWaitingWriter);
    host_->waiting_writers.fetch_add(1);
    ticket_ = lock_->next_ticket.fetch_add(1);
    stage_ = Stage::kQueued;
  }
  if (lock_->serving.load() != ticket_ || host_->readers.load() != 0) return false;
  constexpr uint64_t kPromotion = LockWords::kWriter - LockWords::kWaitingWriter;
  uint64_t state = lock_->state.load();
  do {
    if ((state & (LockWords::kWriter | LockWords::kReaders)) != 0) return false;
  } while (!lock_->state.compare_exchange_weak(state, state + kPromotion));
  if (host_->readers.load() != 0) {
    lock_->state.fetch_sub(kPromotion);
    return false;
  }
  lock_->serving.fetch_add(1);
  lock_->passes.store(0);
  host_->waiting_writers.fetch_sub(1);
  host_->passes.store(0);
  return true;
}

}  // namespace osc::sync
