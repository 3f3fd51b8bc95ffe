// The reader/writer protocol on one rank's lock words. A neighbour runs it for itself, and the
// rank's handler runs it for remote origins, so it never blocks: Advance is called until it holds.
//
// Writers take turns by ticket. A reader that finds the lock held registers at once and gets in at
// the next release. One that finds writers waiting holds back, but only for a while: lazily taken
// shared locks would otherwise deadlock with writers queued between them.
#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>

#include "sync/control.h"
#include "sync/modes.h"
#include "transport/cpu.h"

namespace osc::sync {

// Takes the lock if nothing stands in the way, and otherwise leaves no trace.
template <typename Word>
[[gnu::always_inline]] inline bool TryLock(BasicLockWords<Word>& lock, const HostWords& host,
                                           LockType type) {
  if (type == LockType::kShared) {
    // Only a guess, which the exchange checks.
    uint64_t state = lock.state.load(std::memory_order_relaxed);
    return state < LockWords::kWaitingWriter &&
           lock.state.compare_exchange_strong(state, state + LockWords::kReader);
  }
  uint64_t state = 0;
  if (!lock.state.compare_exchange_strong(state, LockWords::kWriter)) return false;
  // LockAll counts itself and then looks at the locks, so one of the two sees the other.
  if (host.readers.load() == 0) [[likely]]
    return true;
  lock.state.fetch_sub(LockWords::kWriter);
  return false;
}

// Returns whether sleepers on the host need waking.
template <typename Word>
[[gnu::always_inline]] inline bool Release(BasicLockWords<Word>& lock, const HostWords& host,
                                           LockType type) {
  lock.state.fetch_sub(type == LockType::kShared ? LockWords::kReader : LockWords::kWriter);
  return host.sleepers.load() != 0;
}

// One origin's hold on the lock of a rank on this host.
struct Grip {
  [[gnu::always_inline]] bool TryLock(LockType type) const {
    claim->store(true, std::memory_order_relaxed);
    return sync::TryLock(*lock, *host, type);
  }
  [[gnu::always_inline]] bool Release(LockType type) const {
    const bool wake = sync::Release(*lock, *host, type);
    claim->store(false, std::memory_order_relaxed);
    return wake;
  }

  LockWords* lock = nullptr;
  HostWords* host = nullptr;
  std::atomic<bool>* claim = nullptr;
};

// How long a reader gives way to waiting writers. It doubles with each reader that has passed
// them, so that writers also get in among readers whose long holds overlap.
class Patience {
 public:
  template <typename Word>
  bool Exhausted(Word& passes) {
    const auto now = transport::Clock::now();
    if (!ends_) ends_ = now + kFirst * (1 << std::min<uint64_t>(passes.load(), kMaxDoublings));
    if (now < *ends_) return false;
    passes.fetch_add(1);
    return true;
  }

 private:
  static constexpr std::chrono::microseconds kFirst{500};
  static constexpr uint64_t kMaxDoublings = 7;

  std::optional<transport::Clock::time_point> ends_;
};

template <typename Word>
class BasicLockAttempt {
 public:
  BasicLockAttempt(BasicLockWords<Word>& lock, HostWords& host, LockType type)
      : lock_(&lock), host_(&host), type_(type) {}

  // True once the lock is held.
  bool Advance();
  // Ends a reader's attempt that has not succeeded.
  void WithdrawReader();

 private:
  enum class Stage : uint8_t { kNew, kQueued, kHeld };

  bool AdvanceReader();
  bool AdvanceWriter();

  BasicLockWords<Word>* lock_;
  HostWords* host_;
  LockType type_;
  Stage stage_ = Stage::kNew;
  uint64_t ticket_ = 0;
  Patience patience_;
};
using LockAttempt = BasicLockAttempt<std::atomic<uint64_t>>;

}  // namespace osc::sync
