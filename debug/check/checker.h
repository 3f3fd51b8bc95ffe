// The race checker of one window: follows each call, completes accesses where the call does, and
// moves clocks along every path that orders two ranks.
//
//   return checker.Run(call, [&] { return synchronizer.Unlock(rank); });
//
// Where it cannot be exact it assumes more ordering, so that it misses a race rather than invents
// one. The methods take the engine's lock themselves.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "debug/call.h"
#include "debug/channel.h"
#include "debug/check/active_epochs.h"
#include "debug/check/exchange.h"
#include "debug/check/findings.h"
#include "debug/check/origin_buffers.h"
#include "debug/check/review.h"
#include "sync/synchronizer.h"

namespace osc::debug {

class Checker {
 public:
  using Body = absl::FunctionRef<absl::Status()>;

  // `offset` is as for Exchange, and `place` as for Findings.
  Checker(Channel& channel, sync::Synchronizer& synchronizer, size_t offset,
          std::function<std::string()> place);

  absl::Status Run(const Call& call, Body body);
  absl::Status Run(Operation& operation, Body body);
  void ForgetOrigin(int rank, const void* origin);
  void Settle();

 private:
  // What this rank has open on one target.
  struct Target {
    // A fetch is complete at the target once it is here; an update is not.
    std::vector<OpenAccess> updates;
    std::vector<OpenAccess> fetches;
    OriginBuffers buffers;
    // The cells that fetches since the last flush read, and all that any has read.
    Slots fetching = 0;
    Slots fetched = 0;
    uint64_t last_fetch = 0;
    // The slots that hold the clock `released` already.
    std::shared_ptr<const Times> released;
    Slots released_slots = 0;
    Stamp notified;
    bool notified_fetch = false;
    std::optional<HeldLock> lock;
  };

  void Before(const Call& call);
  void After(const Call& call, bool succeeded, uint64_t last_earlier_id);
  void AfterEpochCall(const Call& call);
  template <typename Function>
  void ForEachTarget(const Call& call, Function visit);

  // Before the first access under LockAll.
  void Engage(int rank);
  void EnterLock(int rank, LockType type, bool unchecked);
  void LeaveLock(int rank, Target& target);
  void ReleaseCells(const Operation& operation, Target& target);
  void Notify(int rank, uint64_t counter);
  void SeeOwnCells(Slots cells);

  // Sends the selected accesses to their target, as ended at `end`.
  void Report(int rank, std::vector<OpenAccess>& accesses, const Selection& selection,
              std::optional<Stamp> end);
  void CompleteFetches(int rank, Target& target, const Selection& selection,
                       uint64_t last_earlier_id);
  void CompleteUpdates(int rank, Target& target, const Selection& selection);

  transport::Port& port_;
  sync::Synchronizer& synchronizer_;
  Findings findings_;
  Review review_;
  Exchange exchange_;
  ActiveEpochs active_;
  std::map<int, Target> targets_;
  uint64_t last_id_ = 0;
  // Set in a LockAll epoch.
  std::optional<HeldLock> lock_all_;
};

}  // namespace osc::debug
