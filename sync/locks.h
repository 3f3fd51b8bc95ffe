// Passive-target locks. A neighbour's lock is held when the call returns. A remote one is asked for
// in the same batch as the operations behind it, and LockAll asks only targets that it touches.
// The methods require the engine's lock unless they say otherwise.
#pragma once

#include <thread>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "absl/status/status.h"
#include "sync/control.h"
#include "sync/lock_attempt.h"
#include "sync/modes.h"
#include "sync/nic_locks.h"
#include "sync/standing.h"
#include "transport/port.h"

namespace osc::sync {

class Locks final : private transport::Handler {
 public:
  explicit Locks(transport::Port& port);
  // Once the port knows its members.
  void Prepare();

  // For a neighbour's lock. Using it needs no engine lock, but if its Release returns true,
  // WakeSleepers must follow.
  Grip GripOn(int rank, int origin) const {
    Control& control = *ControlOf(port_, rank);
    return {&control.lock, &host_->host, &control.peer(origin).claims_lock};
  }
  // The same for LockAll on a window of neighbours only. After EnterHost, which counts this rank
  // as a reader, it holds once each neighbour's lock has been seen without a writer.
  bool writers_wait() const { return host_->host.waiting_writers.load() != 0; }
  void EnterHost() {
    host_->peer(port_.rank()).claims_host.store(true, std::memory_order_relaxed);
    host_->host.readers.fetch_add(1);
  }
  bool HasWriter(int rank) const {
    return (ControlOf(port_, rank)->lock.state.load() & LockWords::kWriter) != 0;
  }
  bool LeaveHost() {
    host_->host.readers.fetch_sub(1);
    host_->peer(port_.rank()).claims_host.store(false, std::memory_order_relaxed);
    return host_->host.sleepers.load() != 0;
  }
  void WakeSleepers();

  absl::Status Lock(int rank, LockType type);
  // Completes the operations to the rank too.
  absl::Status Unlock(int rank, LockType type);
  absl::Status LockAll();
  absl::Status UnlockAll();
  // Before each request to the rank.
  void Touch(int rank) {
    if (lazy_ && ControlOf(port_, rank) == nullptr && rank != last_touched_) TouchRemote(rank);
  }

  // Whether an open LockAll has taken the rank's lock, or asked for it.
  bool LockAllClaims(int rank) const;
  void Describe(Standing& standing) const;

 private:
  enum class Action : uint8_t { kLockShared, kLockExclusive, kUnlock };
  // A remote origin that holds or wants this rank's lock.
  struct Client {
    LockType type;
    LockAttempt attempt;
    bool queued = false;
    transport::Clock::time_point checked = {};
  };
  struct Unconfirmed {
    std::thread::id thread;
    int rank;
  };

  bool Handle(transport::Server& server, const transport::Record& record,
              std::span<const std::byte> body) override;
  bool Serve(Client& client);
  void WakeNeighbors();
  void TouchRemote(int rank);
  void Ask(int rank, Action action);
  absl::Status AskToUnlock(int rank);
  absl::Status ConfirmEarlierLocks();
  absl::Status LockHost();
  // Whether the rank's lock was seen without a writer before the time was up.
  absl::StatusOr<bool> AwaitNoWriter(int rank, transport::Clock::duration limit);
  void UnlockHost() {
    if (LeaveHost()) WakeSleepers();
  }
  absl::Status Await(absl::FunctionRef<bool()> done, int rank);
  absl::Status CheckClaimants(int rank, bool probe);

  transport::Port& port_;
  // The block of the host's first rank.
  Control* host_ = nullptr;
  bool lazy_ = false;
  absl::flat_hash_set<int> touched_;
  int last_touched_ = -1;
  std::vector<Unconfirmed> unconfirmed_;
  absl::flat_hash_map<int, Client> clients_;
  NicLocks nic_{port_};
};

}  // namespace osc::sync
