// Locks in the NIC's atomic domain. Every rank, the owner too, runs the protocol of lock_attempt.h
// through the NIC, so the target's process plays no part. A lock is held when its call returns.
// The methods require the engine's lock, and report errors by failing the window.
#pragma once

#include "absl/container/flat_hash_map.h"
#include "sync/modes.h"
#include "transport/cpu.h"
#include "transport/port.h"

namespace osc::sync {

class NicLocks {
 public:
  explicit NicLocks(transport::Port& port) : port_(port) {}

  void Lock(int rank, LockType type) { Acquire(rank, type, transport::Clock::time_point::max()); }
  void Unlock(int rank, LockType type);

  // LockAll takes the neighbours' locks at once, since loads and stores may follow, and any other
  // when Touch first names it.
  void LockNeighbors();
  void Touch(int rank);
  void UnlockAll();
  bool LockAllHolds(int rank) const {
    const auto found = shared_.find(rank);
    return found != shared_.end() && found->second;
  }

 private:
  // Only a shared lock may have a deadline.
  bool Acquire(int rank, LockType type, transport::Clock::time_point deadline);
  void Claim(int rank, bool claims);
  void CheckClaimants(int rank);

  transport::Port& port_;
  // LockAll's locks: false while a thread is still taking it.
  absl::flat_hash_map<int, bool> shared_;
};

}  // namespace osc::sync
