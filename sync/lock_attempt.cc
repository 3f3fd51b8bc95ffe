#include "sync/lock_attempt.h"

#include "sync/nic_word.h"

namespace osc::sync {

template <typename Word>
bool BasicLockAttempt<Word>::Advance() {
  if (stage_ != Stage::kHeld && (type_ == LockType::kShared ? AdvanceReader() : AdvanceWriter())) {
    stage_ = Stage::kHeld;
  }
  return stage_ == Stage::kHeld;
}

template <typename Word>
bool BasicLockAttempt<Word>::AdvanceReader() {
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

template <typename Word>
bool BasicLockAttempt<Word>::AdvanceWriter() {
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
  } while (!lock_->state.compare_exchange_strong(state, state + kPromotion));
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

template <typename Word>
void BasicLockAttempt<Word>::WithdrawReader() {
  if (stage_ == Stage::kQueued) Release(*lock_, *host_, LockType::kShared);
}

template class BasicLockAttempt<std::atomic<uint64_t>>;
template class BasicLockAttempt<NicWord>;

}  // namespace osc::sync
