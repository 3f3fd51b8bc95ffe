#include "debug/check/checker.h"

#include <algorithm>
#include <thread>

#include "transport/error.h"

namespace osc::debug {
namespace {

using transport::Guard;

// Beyond this many on one target, accesses are reported as if the next flush of any completed them.
constexpr size_t kMaxOpenAccesses = 4096;

bool CompletesLocally(Verb verb) {
  return verb == Verb::kFence || verb == Verb::kComplete || verb == Verb::kUnlock ||
         verb == Verb::kUnlockAll || verb == Verb::kFlush || verb == Verb::kFlushLocal ||
         verb == Verb::kFlushThread;
}

Selection SelectionOf(const Call& call) {
  if (call.verb == Verb::kRequest) return {.id = call.item};
  if (call.verb == Verb::kFlushThread) return {.thread = std::this_thread::get_id()};
  return {};
}

}  // namespace

Checker::Checker(Channel& channel, sync::Synchronizer& synchronizer, size_t offset,
                 std::function<std::string()> place)
    : port_(channel.port()),
      synchronizer_(synchronizer),
      findings_(std::move(place)),
      review_(findings_),
      exchange_(
          channel, offset,
          [this](int origin, transport::Reader& report) { return review_.Take(origin, report); }),
      active_(exchange_, findings_, port_.rank()) {}

template <typename Function>
void Checker::ForEachTarget(const Call& call, Function visit) {
  if (call.target != kEveryRank) return visit(call.target, targets_[call.target]);
  for (auto& [rank, target] : targets_) visit(rank, target);
}

absl::Status Checker::Run(const Call& call, Body body) {
  if (call.target == kProcNull) return body();
  uint32_t barriers = 0;
  uint64_t last_earlier_id = 0;
  {
    const Guard guard(port_.engine());
    barriers = synchronizer_.barriers();
    last_earlier_id = last_id_;
    if (port_.status().ok()) Before(call);
  }
  absl::Status status = body();
  const Guard guard(port_.engine());
  if (!port_.status().ok()) return status;
  // A call that reports an earlier access as out of range has done its work too.
  const bool succeeded = status.ok() || ErrorClassOf(status) == ErrorClass::kRmaRange;
  // All ranks that passed a barrier must meet, even if it carried a refusal.
  const bool collective = call.verb == Verb::kFence || call.verb == Verb::kFree;
  if (collective ? synchronizer_.barriers() != barriers : succeeded && call.reached) {
    After(call, succeeded, last_earlier_id);
  }
  port_.engine().PushAll();
  return status;
}

// Whatever lets another rank go on must find the clock there already.
void Checker::Before(const Call& call) {
  if (CompletesLocally(call.verb)) {
    ForEachTarget(call, [&](int rank, Target& target) {
      target.buffers.Check(SelectionOf(call), call.name, rank, findings_);
    });
  }
  if (call.verb == Verb::kUnlock && !lock_all_) {
    LeaveLock(call.target, targets_[call.target]);
  } else if (call.verb == Verb::kUnlockAll && lock_all_) {
    for (auto& [rank, target] : targets_) LeaveLock(rank, target);
    if (!lock_all_->unchecked) {
      for (const int rank : port_.neighbors()) exchange_.Release(rank, kSharedSlot, *Now(), false);
    }
    lock_all_.reset();
  } else if (call.verb == Verb::kNotify) {
    Notify(call.target, call.item);
  } else if (call.verb == Verb::kFree) {
    exchange_.Settle();
  }
}

void Checker::After(const Call& call, bool succeeded, uint64_t last_earlier_id) {
  const Selection selection = SelectionOf(call);
  if (succeeded && (CompletesLocally(call.verb) || call.verb == Verb::kRequest)) {
    ForEachTarget(call, [&](int rank, Target& target) {
      if (call.verb == Verb::kRequest) target.buffers.Check(selection, call.name, rank, findings_);
      CompleteFetches(rank, target, selection, last_earlier_id);
      if (call.verb == Verb::kComplete) {
        Report(rank, target.updates, selection, std::nullopt);
      } else if (call.verb != Verb::kFlushLocal && call.verb != Verb::kRequest) {
        CompleteUpdates(rank, target, selection);
      }
    });
  }
  if (call.verb == Verb::kFence) return active_.Fenced(call.assertions, succeeded);
  AfterEpochCall(call);
}

void Checker::AfterEpochCall(const Call& call) {
  const bool unchecked = (call.assertions & kNoCheck) != 0;
  switch (call.verb) {
    case Verb::kMake:
    case Verb::kFree:
      exchange_.Meet(0);
      return;
    case Verb::kPost:
      return active_.Posted(call);
    case Verb::kStart:
      return active_.Started(call);
    case Verb::kComplete:
      return active_.Completed();
    case Verb::kWait:
      active_.Waited();
      return review_.EndExposure(Tick());
    case Verb::kLock:
      return EnterLock(call.target, call.lock, unchecked);
    case Verb::kLockAll:
      for (const int rank : port_.neighbors()) {
        if (!unchecked) exchange_.Acquire(rank, kExclusiveSlot);
      }
      lock_all_ = {.unchecked = unchecked};
      return;
    case Verb::kCounter:
      return exchange_.Acquire(port_.rank(), CounterSlot(call.item));
    case Verb::kCell:
      targets_[port_.rank()].fetched |= CellSlots({call.item, call.item + call.amount});
      return SeeOwnCells(CellSlots({call.item, call.item + call.amount}));
    case Verb::kSync:
      // In a shared window, a flag between two of these may order any two ranks.
      if (port_.flavor() == Flavor::kShared) {
        exchange_.Release(0, kSyncSlot, *Now(), /*confirm=*/true);
        exchange_.Acquire(0, kSyncSlot);
      }
      // The caller may have been polling its own memory.
      return SeeOwnCells(kCellSlots);
    default:
      return;
  }
}

void Checker::SeeOwnCells(Slots cells) {
  if (port_.status().ok()) exchange_.Acquire(port_.rank(), cells | kWideSlot);
}

void Checker::Engage(int rank) {
  if (!lock_all_ || targets_[rank].lock) return;
  synchronizer_.Touch(rank);
  EnterLock(rank, LockType::kShared, lock_all_->unchecked);
}

void Checker::EnterLock(int rank, LockType type, bool unchecked) {
  if (!unchecked) {
    // The earlier holders' clocks are there only once the lock is granted.
    if (transport::Route* const route = port_.FindRoute(rank); route != nullptr && route->gated()) {
      route->Await(route->RemoteTicket()).IgnoreError();
    }
    exchange_.Acquire(rank,
                      type == LockType::kShared ? kExclusiveSlot : kExclusiveSlot | kSharedSlot);
  }
  if (rank == port_.rank() && !lock_all_) SeeOwnCells(kCellSlots);
  targets_[rank].lock = {type, unchecked};
}

void Checker::LeaveLock(int rank, Target& target) {
  if (!target.lock) return;
  const HeldLock lock = *std::exchange(target.lock, std::nullopt);
  const Stamp end = Tick();
  Merge(target.notified);
  Report(rank, target.updates, {}, end);
  Report(rank, target.fetches, {}, end);
  transport::Writer report = Exchange::StartReport();
  Review::AddLock(report, lock, end);
  exchange_.Report(rank, report);
  if (lock.unchecked) return;
  exchange_.Release(rank, lock.type == LockType::kShared ? kSharedSlot : kExclusiveSlot, *Now(),
                    /*confirm=*/port_.nic_domain());
}

void Checker::Notify(int rank, uint64_t counter) {
  Engage(rank);
  Target& target = targets_[rank];
  const Stamp end = target.notified = TickNotification();
  target.buffers.NoteNotification(end);
  Report(rank, target.updates, {}, end);
  target.notified_fetch = target.notified_fetch || !target.fetches.empty();
  Report(rank, target.fetches, {}, end);
  Times times = *Now();
  times[end.hand] = std::max(times[end.hand], end.time);
  exchange_.Release(rank, CounterSlot(counter), times, /*confirm=*/false);
}

absl::Status Checker::Run(Operation& operation, Body body) {
  const int rank = operation.target;
  std::optional<Stamp> issued;
  {
    const Guard guard(port_.engine());
    Engage(rank);
    if (!synchronizer_.IsPassive(rank)) active_.Issued(operation);
    if (operation.source != nullptr) {
      if (operation.element && operation.access.size == SizeOf(*operation.element)) issued = Tick();
      ReleaseCells(operation, targets_[rank]);
    }
  }
  OSC_RETURN_IF_ERROR(body());
  const Guard guard(port_.engine());
  Target& target = targets_[rank];
  operation.id = ++last_id_;
  const Slots cells = CellSlots(BoundsOf(operation.access));
  std::vector<OpenAccess>& open = operation.result != nullptr ? target.fetches : target.updates;
  open.emplace_back(operation, issued, /*fetched_before=*/(target.fetched & cells) != 0);
  if (operation.result != nullptr && operation.element) {
    target.fetching |= cells;
    target.last_fetch = operation.id;
  }
  if (operation.source != nullptr) target.buffers.Watch(operation);
  if (open.size() >= kMaxOpenAccesses) Report(rank, open, {}, NextTick());
  return absl::OkStatus();
}

// Whoever fetches or waits for what the operation writes comes after all that is complete here.
void Checker::ReleaseCells(const Operation& operation, Target& target) {
  Slots slots = CellSlots(BoundsOf(operation.access));
  if (slots == kCellSlots) {
    if (!operation.element) return;
    slots = kWideSlot;
  }
  const std::shared_ptr<const Times> now = Now();
  if (now == target.released && (slots & ~target.released_slots) == 0) return;
  const transport::Member& member = port_.member(operation.target);
  const bool may_pass_stream =
      port_.nic_domain() || member.region != nullptr || member.base != nullptr;
  exchange_.Release(operation.target, slots, *now, /*confirm=*/may_pass_stream);
  if (std::exchange(target.released, now) != now) target.released_slots = 0;
  target.released_slots |= slots;
}

void Checker::Report(int rank, std::vector<OpenAccess>& accesses, const Selection& selection,
                     std::optional<Stamp> end) {
  const auto selected = std::stable_partition(
      accesses.begin(), accesses.end(),
      [&](const OpenAccess& access) { return !selection.Has(access.id, access.thread); });
  if (selected == accesses.end()) return;
  transport::Writer report = Exchange::StartReport();
  Review::AddAccesses(report, {selected, accesses.end()}, end);
  accesses.erase(selected, accesses.end());
  exchange_.Report(rank, report);
}

void Checker::CompleteFetches(int rank, Target& target, const Selection& selection,
                              uint64_t last_earlier_id) {
  if (!target.fetches.empty()) Report(rank, target.fetches, selection, Tick());
  if (std::exchange(target.notified_fetch, false)) Merge(target.notified);
  const Slots cells = target.fetching;
  if (cells == 0) return;
  exchange_.Acquire(rank, cells | kWideSlot);
  target.fetched |= cells;
  // Another thread's fetch may still be under way.
  if (!selection.id && !selection.thread && target.last_fetch <= last_earlier_id)
    target.fetching = 0;
}

void Checker::CompleteUpdates(int rank, Target& target, const Selection& selection) {
  if (!target.updates.empty()) Report(rank, target.updates, selection, Tick());
  Merge(target.notified);
}

void Checker::ForgetOrigin(int rank, const void* origin) {
  const Guard guard(port_.engine());
  if (const auto target = targets_.find(rank); target != targets_.end()) {
    target->second.buffers.Forget(origin);
  }
}

void Checker::Settle() {
  const Guard guard(port_.engine());
  for (auto& [rank, target] : targets_) {
    Report(rank, target.updates, {}, NextTick());
    Report(rank, target.fetches, {}, NextTick());
  }
  exchange_.Settle();
}

}  // namespace osc::debug
