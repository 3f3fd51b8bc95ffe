#include "sync/synchronizer.h"

#include "absl/strings/str_cat.h"
#include "transport/error.h"

namespace osc::sync {
namespace {

using transport::Guard;

absl::Status WrongEpoch(const std::string& why) { return Error(ErrorClass::kRmaSync, why); }

absl::Status CheckAssertions(Assertions given, Assertions allowed) {
  if ((given & ~allowed) == 0) return absl::OkStatus();
  return Error(ErrorClass::kAssert, absl::StrCat("the call does not take the assertions 0x",
                                                 absl::Hex(given & ~allowed)));
}

}  // namespace

Synchronizer::Synchronizer(transport::Port& port)
    : port_(port), peers_(static_cast<size_t>(port.size())), signals_(port), locks_(port) {}

void Synchronizer::Prepare(bool inline_locks) {
  locks_.Prepare();
  if (port_.streamed()) return;
  all_mapped_ = true;
  for (int rank = 0; inline_locks && rank < port_.size(); ++rank) {
    peers_[static_cast<size_t>(rank)].grip = locks_.GripOn(rank, port_.rank());
  }
}

void Synchronizer::Close() {
  all_mapped_ = false;
  SetMode(Mode::kIdle);
  for (Peer& peer : peers_) {
    peer.access = Access::kNone;
    peer.grip = {};
  }
}

void Synchronizer::WakeSleepers() {
  const Guard guard(port_.engine());
  locks_.WakeSleepers();
}

int Synchronizer::FindLocked() {
  if (!may_hold_locks_.load(std::memory_order_relaxed)) return -1;
  may_hold_locks_ = false;
  for (int rank = 0; rank < port_.size(); ++rank) {
    if (access(rank) == Access::kNone || access(rank) == Access::kStarted) continue;
    may_hold_locks_ = true;
    return rank;
  }
  return -1;
}

absl::Status Synchronizer::CheckMode(bool may_be_in_fence) const {
  OSC_RETURN_IF_ERROR(port_.status());
  switch (mode()) {
    case Mode::kStarted:
      return WrongEpoch("an epoch opened by Start is open");
    case Mode::kChanging:
      return WrongEpoch("another thread is opening or closing an epoch");
    case Mode::kLockAll:
      return WrongEpoch("an epoch opened by LockAll is open");
    case Mode::kFence:
      if (!may_be_in_fence)
        return WrongEpoch("operations since the last fence need a closing fence");
      [[fallthrough]];
    default:
      return absl::OkStatus();
  }
}

absl::Status Synchronizer::CheckNoAccessEpoch(bool may_be_in_fence) {
  OSC_RETURN_IF_ERROR(CheckMode(may_be_in_fence));
  const int locked = FindLocked();
  return locked < 0 ? absl::OkStatus() : WrongEpoch(absl::StrCat("rank ", locked, " is locked"));
}

absl::Status Synchronizer::CheckNotExposed() const {
  return exposed_ ? WrongEpoch("an epoch opened by Post is open") : absl::OkStatus();
}

absl::Status Synchronizer::CheckExposed() const {
  OSC_RETURN_IF_ERROR(port_.status());
  return exposed_ && !ending_exposure_ ? absl::OkStatus() : WrongEpoch("no Post is open");
}

absl::Status Synchronizer::CheckPassive(int rank, const char* call) const {
  if (IsPassive(rank)) return absl::OkStatus();
  const Guard guard(port_.engine());
  OSC_RETURN_IF_ERROR(port_.status());
  return WrongEpoch(absl::StrCat(call, " needs its target locked"));
}

// Whether an epoch's end must hear back from its targets, rather than just follow its data: a
// dynamic target may refuse an access, and loads or the NIC may read the memory straight after.
bool Synchronizer::MustConfirm() const {
  return port_.flavor() == Flavor::kDynamic || port_.flavor() == Flavor::kShared ||
         port_.nic_domain();
}

absl::Status Synchronizer::BeginAccess(int rank) {
  const Guard guard(port_.engine());
  OSC_RETURN_IF_ERROR(port_.status());
  if (mode() == Mode::kFenced) SetMode(Mode::kFence);
  // Locking kProcNull leaves no trace, so any time is right for it.
  if (rank == kProcNull || MayAccess(rank)) return absl::OkStatus();
  return WrongEpoch(mode() == Mode::kStarted ? "the target is not in the group given to Start"
                                             : "no epoch gives access to the target");
}

absl::Status Synchronizer::Fence(Assertions assertions) {
  const Guard guard(port_.engine());
  absl::Status objection = CheckAssertions(assertions, kNoStore | kNoPut | kNoPrecede | kNoSucceed);
  objection.Update(CheckNoAccessEpoch(/*may_be_in_fence=*/true));
  objection.Update(CheckNotExposed());
  const Mode before = mode();
  if (before == Mode::kChanging) return objection;
  absl::Status flushed;
  if (objection.ok()) {
    SetMode(Mode::kChanging);
    // Between two ranks the barrier's one signal follows the data. With more, the signals would
    // overtake data on other links.
    const bool signal_suffices = port_.size() <= 2 && !MustConfirm();
    flushed = port_.CompleteAll(signal_suffices ? Completion::kOrdered : Completion::kRemote);
    if (!flushed.ok() && ErrorClassOf(flushed) != ErrorClass::kRmaRange) port_.Fail(flushed);
  }
  if (absl::Status status = signals_.Barrier(objection); !status.ok()) {
    if (objection.ok()) SetMode(before);
    return ErrorClassOf(flushed) == ErrorClass::kRmaRange ? flushed : status;
  }
  SetMode((assertions & kNoSucceed) != 0 ? Mode::kIdle : Mode::kFenced);
  return flushed;
}

absl::Status Synchronizer::Post(std::span<const int> origins, Assertions assertions) {
  OSC_RETURN_IF_ERROR(CheckAssertions(assertions, kNoCheck | kNoStore | kNoPut));
  OSC_RETURN_IF_ERROR(port_.team().CheckRanks(origins));
  const Guard guard(port_.engine());
  OSC_RETURN_IF_ERROR(port_.status());
  OSC_RETURN_IF_ERROR(CheckNotExposed());
  if (mode() == Mode::kFence) return CheckMode(/*may_be_in_fence=*/false);
  if (mode() == Mode::kFenced) SetMode(Mode::kIdle);
  exposed_ = true;
  origins_.assign(origins.begin(), origins.end());
  return signals_.Post(origins, /*urgent=*/(assertions & kNoCheck) == 0);
}

absl::Status Synchronizer::Start(std::span<const int> targets, Assertions assertions) {
  OSC_RETURN_IF_ERROR(CheckAssertions(assertions, kNoCheck));
  OSC_RETURN_IF_ERROR(port_.team().CheckRanks(targets));
  const Guard guard(port_.engine());
  OSC_RETURN_IF_ERROR(CheckNoAccessEpoch(/*may_be_in_fence=*/false));
  SetMode(Mode::kChanging);
  if (absl::Status status = signals_.AwaitPosts(targets, (assertions & kNoCheck) == 0);
      !status.ok()) {
    // The other targets would wait for this rank's Complete for ever.
    port_.Fail(status);
    SetMode(Mode::kIdle);
    return status;
  }
  targets_.assign(targets.begin(), targets.end());
  for (const int target : targets_) SetAccess(target, Access::kStarted);
  SetMode(Mode::kStarted);
  return absl::OkStatus();
}

absl::Status Synchronizer::Complete() {
  const Guard guard(port_.engine());
  OSC_RETURN_IF_ERROR(port_.status());
  if (mode() != Mode::kStarted) return WrongEpoch("no Start is open");
  SetMode(Mode::kChanging);
  for (const int target : targets_) SetAccess(target, Access::kNone);
  absl::Status status = signals_.Complete(targets_);
  status.Update(port_.CompleteAll(MustConfirm() ? Completion::kRemote : Completion::kLocal));
  SetMode(Mode::kIdle);
  return status;
}

absl::Status Synchronizer::Wait() {
  const Guard guard(port_.engine());
  OSC_RETURN_IF_ERROR(CheckExposed());
  ending_exposure_ = true;
  absl::Status status = signals_.AwaitCompletes(origins_);
  exposed_ = ending_exposure_ = false;
  return status;
}

absl::StatusOr<bool> Synchronizer::Test() {
  const Guard guard(port_.engine());
  OSC_RETURN_IF_ERROR(CheckExposed());
  absl::StatusOr<bool> done = signals_.TestCompletes(origins_);
  exposed_ = !done.value_or(true);
  return done;
}

absl::Status Synchronizer::Lock(int rank, LockType type, Assertions assertions) {
  OSC_RETURN_IF_ERROR(CheckAssertions(assertions, kNoCheck));
  if (type != LockType::kShared && type != LockType::kExclusive) {
    return Error(ErrorClass::kLockType, "a lock is shared or exclusive");
  }
  const Guard guard(port_.engine());
  OSC_RETURN_IF_ERROR(CheckMode(/*may_be_in_fence=*/false));
  SetMode(Mode::kIdle);
  if (rank == kProcNull) return absl::OkStatus();
  if (!Claim(rank)) return WrongEpoch("the target is locked already");
  NoteLock();
  const bool unchecked = (assertions & kNoCheck) != 0;
  absl::Status status = unchecked ? absl::OkStatus() : locks_.Lock(rank, type);
  SetAccess(rank, !status.ok() ? Access::kNone : unchecked ? Access::kUnchecked : Holding(type));
  return status;
}

absl::Status Synchronizer::Unlock(int rank) {
  const Guard guard(port_.engine());
  const Access held = access(rank);
  if (held < Access::kUnchecked) {
    OSC_RETURN_IF_ERROR(port_.status());
    return WrongEpoch("the target was not locked with Lock");
  }
  SetAccess(rank, Access::kChanging);
  transport::FullFence();
  absl::Status status = held == Access::kUnchecked ? port_.Flush(rank, Completion::kRemote)
                                                   : locks_.Unlock(rank, TypeOf(held));
  SetAccess(rank, Access::kNone);
  // A rank that polls its own memory under a lock must let peers' requests in.
  if (port_.streamed() && rank == port_.rank()) port_.engine().Progress();
  return status;
}

absl::Status Synchronizer::LockAll(Assertions assertions) {
  OSC_RETURN_IF_ERROR(CheckAssertions(assertions, kNoCheck));
  const Guard guard(port_.engine());
  OSC_RETURN_IF_ERROR(CheckNoAccessEpoch(/*may_be_in_fence=*/false));
  SetMode(Mode::kChanging);
  lock_all_unchecked_ = (assertions & kNoCheck) != 0;
  absl::Status status = lock_all_unchecked_ ? absl::OkStatus() : locks_.LockAll();
  SetMode(status.ok() ? Mode::kLockAll : Mode::kIdle);
  return status;
}

absl::Status Synchronizer::UnlockAll() {
  const Guard guard(port_.engine());
  if (mode() != Mode::kLockAll) {
    OSC_RETURN_IF_ERROR(port_.status());
    return WrongEpoch("no LockAll is open");
  }
  SetMode(Mode::kChanging);
  transport::FullFence();
  absl::Status status =
      lock_all_unchecked_ ? port_.FlushAll(Completion::kRemote) : locks_.UnlockAll();
  SetMode(Mode::kIdle);
  return status;
}

absl::Status Synchronizer::Flush(int rank, Completion completion) {
  transport::FullFence();
  const Guard guard(port_.engine());
  OSC_RETURN_IF_ERROR(port_.status());
  if (!IsPassive(rank)) return WrongEpoch("the target is not locked");
  if (rank == port_.rank() || port_.member(rank).mapped) port_.engine().Progress();
  return port_.Flush(rank, completion);
}

absl::Status Synchronizer::FlushAll(Completion completion) {
  transport::FullFence();
  const Guard guard(port_.engine());
  OSC_RETURN_IF_ERROR(port_.status());
  if (mode() != Mode::kLockAll && FindLocked() < 0) return WrongEpoch("no rank is locked");
  // With nothing to wait for, the caller may be polling its own memory.
  if (port_.streamed() && !port_.touched()) port_.engine().Progress();
  return port_.FlushAll(completion);
}

absl::Status Synchronizer::FlushThread(std::optional<int> rank) {
  transport::FullFence();
  if (all_mapped() && (rank ? IsPassive(*rank) : InLockAll())) return absl::OkStatus();
  const Guard guard(port_.engine());
  OSC_RETURN_IF_ERROR(port_.status());
  if (rank ? !IsPassive(*rank) : !InLockAll() && FindLocked() < 0) {
    return WrongEpoch(rank ? "the target is not locked" : "no rank is locked");
  }
  return thread_marks_.Flush(rank);
}

absl::Status Synchronizer::Sync() {
  transport::FullFence();
  if (all_mapped()) return absl::OkStatus();
  const Guard guard(port_.engine());
  port_.engine().Progress();
  return port_.status();
}

absl::Status Synchronizer::AgreeToClose() {
  const Guard guard(port_.engine());
  absl::Status objection = CheckNoAccessEpoch(/*may_be_in_fence=*/false);
  objection.Update(CheckNotExposed());
  return signals_.Barrier(objection);
}

Standing Synchronizer::standing() const {
  Standing standing;
  signals_.Describe(standing);
  locks_.Describe(standing);
  for (int rank = 0; rank < port_.size(); ++rank) {
    const transport::Route* const route = port_.FindRoute(rank);
    // Only the target knows whether it has granted a request that it has not confirmed.
    if (route != nullptr && route->gated()) continue;
    if (access(rank) >= Access::kShared) {
      standing.locks.push_back({rank, port_.rank(), TypeOf(access(rank)), true});
    } else if (locks_.LockAllClaims(rank)) {
      standing.locks.push_back({rank, port_.rank(), LockType::kShared, true});
    }
  }
  return standing;
}

}  // namespace osc::sync
