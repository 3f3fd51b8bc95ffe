#include "sync/nic_locks.h"

#include <algorithm>
#include <cstddef>
#include <span>
#include <utility>
#include <vector>

#include "sync/control.h"
#include "sync/lock_attempt.h"
#include "sync/nic_word.h"

namespace osc::sync {
namespace {

using transport::Clock;
using transport::RemoteRegion;

// How long LockAll holds some locks while it waits for another, whose holder may want one of them.
// It outlasts a reader's patience with waiting writers.
constexpr std::chrono::milliseconds kBlockadeTime(100);

BasicLockWords<NicWord> WordsOf(transport::Port& port, int rank) {
  const auto word = [&](size_t offset) {
    return NicWord(port, rank, offsetof(Control, lock) + offset);
  };
  return {word(offsetof(LockWords, state)), word(offsetof(LockWords, next_ticket)),
          word(offsetof(LockWords, serving)), word(offsetof(LockWords, passes))};
}

}  // namespace

bool NicLocks::Acquire(int rank, LockType type, Clock::time_point deadline) {
  Claim(rank, true);
  auto words = WordsOf(port_, rank);
  // LockAll has no counter for the host here.
  HostWords no_host{};
  BasicLockAttempt<NicWord> attempt(words, no_host, type);
  Clock::time_point checked = Clock::now();
  transport::GrowingPause pause;
  while (!attempt.Advance() && port_.status().ok()) {
    const Clock::time_point now = Clock::now();
    if (now >= deadline) {
      attempt.WithdrawReader();
      Claim(rank, false);
      return false;
    }
    if (now - checked >= transport::kProbeInterval) {
      checked = now;
      CheckClaimants(rank);
      // The waits below are each too short to count as lasting.
      if (const auto hook = transport::wait_hooks.lasting.load(std::memory_order_relaxed)) hook();
    }
    port_.engine()
        .Wait([end = now + pause.Next()] { return Clock::now() >= end; },
              [&](bool /*probe*/) { return port_.status(); }, {.naps = true})
        .IgnoreError();
  }
  return port_.status().ok();
}

void NicLocks::Unlock(int rank, LockType type) {
  auto words = WordsOf(port_, rank);
  Release(words, HostWords{}, type);
  Claim(rank, false);
}

void NicLocks::Claim(int rank, bool claims) {
  const size_t offset = Control::SizeFor(port_.rank()) + offsetof(PeerWords, claims_lock);
  RunOnControl(port_, rank, [&](RemoteRegion& region) {
    return region.Put(offset, std::as_bytes(std::span(&claims, 1)));
  });
}

// A dead holder's lock is never just released: what it guarded may be half-written.
void NicLocks::CheckClaimants(int rank) {
  std::vector<PeerWords> peers(static_cast<size_t>(port_.size()));
  RunOnControl(port_, rank, [&](RemoteRegion& region) {
    return region.Get(Control::SizeFor(0), std::as_writable_bytes(std::span(peers)));
  });
  for (int other = 0; other < port_.size(); ++other) {
    if (!peers[static_cast<size_t>(other)].claims_lock) continue;
    if (const absl::Status health = port_.Health(other, /*probe=*/true); !health.ok()) {
      return port_.Fail(health);
    }
  }
}

void NicLocks::LockNeighbors() {
  for (int contested = port_.neighbors().front(); port_.status().ok();) {
    Touch(contested);
    const auto neighbors = port_.neighbors();
    const auto refused = std::find_if(neighbors.begin(), neighbors.end(), [&](int rank) {
      if (rank == contested) return false;
      if (!Acquire(rank, LockType::kShared, Clock::now() + kBlockadeTime)) return true;
      shared_[rank] = true;
      return false;
    });
    if (refused == neighbors.end()) return;
    contested = *refused;
    UnlockAll();
  }
}

void NicLocks::Touch(int rank) {
  if (shared_.try_emplace(rank, false).second) {
    Lock(rank, LockType::kShared);
    shared_[rank] = true;
    return port_.engine().Notify();
  }
  port_.engine()
      .Wait([&] { return shared_[rank]; }, [&](bool /*probe*/) { return port_.status(); })
      .IgnoreError();
}

void NicLocks::UnlockAll() {
  for (const auto& [rank, held] : std::exchange(shared_, {})) Unlock(rank, LockType::kShared);
}

}  // namespace osc::sync
