// A window's epochs: which calls are legal now, and what opening and closing each kind takes. The
// methods take the engine's lock themselves, when they need it.
#pragma once

#include <atomic>
#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "absl/status/statusor.h"
#include "sync/locks.h"
#include "sync/modes.h"
#include "sync/signals.h"
#include "sync/standing.h"
#include "sync/thread_marks.h"
#include "transport/port.h"

namespace osc::sync {

class Synchronizer {
 public:
  using Completion = transport::Port::Completion;

  explicit Synchronizer(transport::Port& port);
  // Once the port knows its members. Without `inline_locks`, TryLock and TryUnlock always refuse.
  void Prepare(bool inline_locks);

  // Ranks must be in range, in all that follows.
  bool MayAccess(int rank) const {
    return mode() >= Mode::kFence || access(rank) >= Access::kStarted;
  }
  bool IsPassive(int rank) const { return InLockAll() || access(rank) >= Access::kUnchecked; }
  // `call` is for the error, such as "a request-based call".
  absl::Status CheckPassive(int rank, const char* call) const;
  bool InLockAll() const { return mode() == Mode::kLockAll; }
  // As MayAccess, but the first operation after a fence opens its epoch. Takes kProcNull too.
  absl::Status BeginAccess(int rank);
  // Under the engine's lock, before a request goes to the rank.
  void Touch(int rank) { locks_.Touch(rank); }
  // And after an operation has, still under that lock.
  void NoteOperation(int rank) { thread_marks_.Note(rank); }

  absl::Status Fence(Assertions assertions);

  absl::Status Post(std::span<const int> origins, Assertions assertions);
  absl::Status Start(std::span<const int> targets, Assertions assertions);
  absl::Status Complete();
  absl::Status Wait();
  absl::StatusOr<bool> Test();

  // The uncontended cases on a window that is all mapped. On false, nothing has happened.
  [[gnu::always_inline]] bool TryLock(int rank, LockType type) {
    Peer& peer = peers_[static_cast<size_t>(rank)];
    if (peer.grip.lock == nullptr || mode() != Mode::kIdle) return false;
    if (type == LockType::kShared) return TryLockShared(rank);
    // Of two threads that race for one target, the lock itself stops the second.
    if (peer.access.load(std::memory_order_acquire) != Access::kNone || !peer.grip.TryLock(type)) {
      return false;
    }
    peer.access.store(Access::kExclusive, std::memory_order_relaxed);
    NoteLock();
    return true;
  }
  [[gnu::always_inline]] bool TryUnlock(int rank) {
    Peer& peer = peers_[static_cast<size_t>(rank)];
    const Grip grip = peer.grip;
    const Access held = peer.access.load(std::memory_order_relaxed);
    if (grip.lock == nullptr || held < Access::kShared) return false;
    const bool wake = grip.Release(TypeOf(held));
    // Release, so that this thread's clearing of the claim cannot undo the next thread's claim.
    peer.access.store(Access::kNone, std::memory_order_release);
    if (wake) [[unlikely]]
      WakeSleepers();
    return true;
  }
  bool TryLockAll() {
    if (!locks_inline() || mode() != Mode::kIdle ||
        may_hold_locks_.load(std::memory_order_relaxed) || locks_.writers_wait()) {
      return false;
    }
    locks_.EnterHost();
    for (int rank = 0; rank < port_.size(); ++rank) {
      if (!locks_.HasWriter(rank)) continue;
      if (locks_.LeaveHost()) WakeSleepers();
      return false;
    }
    lock_all_unchecked_ = false;
    SetMode(Mode::kLockAll);
    return true;
  }
  bool TryUnlockAll() {
    if (!locks_inline() || mode() != Mode::kLockAll || lock_all_unchecked_) return false;
    if (locks_.LeaveHost()) WakeSleepers();
    SetMode(Mode::kIdle);
    return true;
  }
  // Takes kProcNull too.
  absl::Status Lock(int rank, LockType type, Assertions assertions);
  absl::Status Unlock(int rank);
  absl::Status LockAll(Assertions assertions);
  absl::Status UnlockAll();

  absl::Status Flush(int rank, Completion completion);
  absl::Status FlushAll(Completion completion);
  // Completes the calling thread's operations, on one rank or on all.
  absl::Status FlushThread(std::optional<int> rank);
  absl::Status Sync();

  // The barrier that lets the window be freed. Fails on all ranks if one has an epoch open.
  absl::Status AgreeToClose();
  // Makes the inline paths above refuse.
  void Close();

  // Under the engine's lock. The window must be open.
  Standing standing() const;
  uint32_t barriers() const { return signals_.barriers(); }

 private:
  enum class Mode : uint8_t {
    kIdle,
    kFenced,  // After a fence that no operation has followed yet.
    kStarted,
    kChanging,  // A thread is inside a call that opens or closes an epoch.
    kFence,
    kLockAll,
  };
  enum class Access : uint8_t { kNone, kChanging, kStarted, kUnchecked, kShared, kExclusive };

  struct Peer {
    std::atomic<Access> access = Access::kNone;
    // Empty unless the window is all mapped.
    Grip grip;
  };

  static Access Holding(LockType type) {
    return type == LockType::kShared ? Access::kShared : Access::kExclusive;
  }
  static LockType TypeOf(Access access) {
    return access == Access::kShared ? LockType::kShared : LockType::kExclusive;
  }
  // Relaxed: a thread that uses an epoch which another opened has synchronized with it already.
  bool all_mapped() const { return all_mapped_.load(std::memory_order_relaxed); }
  bool locks_inline() const { return peers_.front().grip.lock != nullptr; }
  Mode mode() const { return mode_.load(std::memory_order_relaxed); }
  Access access(int rank) const {
    return peers_[static_cast<size_t>(rank)].access.load(std::memory_order_relaxed);
  }
  void SetMode(Mode mode) { mode_.store(mode, std::memory_order_relaxed); }
  void SetAccess(int rank, Access access) {
    peers_[static_cast<size_t>(rank)].access.store(access, std::memory_order_relaxed);
  }
  bool Claim(int rank) {
    Access none = Access::kNone;
    return peers_[static_cast<size_t>(rank)].access.compare_exchange_strong(none,
                                                                            Access::kChanging);
  }

  [[gnu::always_inline]] bool TryLockShared(int rank) {
    if (!Claim(rank)) return false;
    const bool locked = peers_[static_cast<size_t>(rank)].grip.TryLock(LockType::kShared);
    SetAccess(rank, locked ? Access::kShared : Access::kNone);
    NoteLock();
    return locked;
  }
  void NoteLock() {
    if (!may_hold_locks_.load(std::memory_order_relaxed)) [[unlikely]]
      may_hold_locks_ = true;
  }
  void WakeSleepers();
  // A rank that this one has locked, or -1.
  int FindLocked();
  absl::Status CheckMode(bool may_be_in_fence) const;
  absl::Status CheckNoAccessEpoch(bool may_be_in_fence);
  absl::Status CheckNotExposed() const;
  absl::Status CheckExposed() const;
  bool MustConfirm() const;

  transport::Port& port_;
  std::atomic<Mode> mode_ = Mode::kIdle;
  std::atomic<bool> all_mapped_ = false;
  // Spares the other calls a look at every rank. Read relaxed: the caller has synchronized with any
  // thread whose lock matters to it.
  std::atomic<bool> may_hold_locks_ = false;
  std::vector<Peer> peers_;
  bool lock_all_unchecked_ = false;
  bool exposed_ = false;
  bool ending_exposure_ = false;
  std::vector<int> targets_;
  std::vector<int> origins_;
  Signals signals_;
  Locks locks_;
  ThreadMarks thread_marks_{port_};
};

}  // namespace osc::sync
