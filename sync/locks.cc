#include "sync/locks.h"

#include <algorithm>
#include <utility>

#include "transport/error.h"

namespace osc::sync {
namespace {

using transport::Clock;
using transport::Kind;
using transport::Route;
using Completion = transport::Port::Completion;

// How long LockAll keeps new writers out while it waits for a present one, which may itself be
// waiting for a second lock.
constexpr std::chrono::milliseconds kBlockadeTime(1);
constexpr int kTriesBeforeQueueing = 4;
constexpr std::chrono::nanoseconds kBackOffTime(800);
constexpr std::chrono::milliseconds kTimeBeforeQueueing(100);

}  // namespace

Locks::Locks(transport::Port& port) : port_(port) { port.Install(Kind::kLock, *this); }

void Locks::Prepare() { host_ = ControlOf(port_, port_.neighbors().front()); }

void Locks::WakeNeighbors() {
  for (const int rank : port_.neighbors()) {
    if (ControlOf(port_, rank)->sleepers.load() != 0) port_.Wake(rank);
  }
}

void Locks::WakeSleepers() {
  WakeNeighbors();
  if (!clients_.empty()) port_.engine().Progress();
}

// A dead holder's lock is never just released: what it guarded may be half-written.
absl::Status Locks::CheckClaimants(int rank, bool probe) {
  absl::Status status = port_.Health(rank, probe);
  for (int other = 0; other < port_.size() && status.ok(); ++other) {
    if (ControlOf(port_, rank)->peer(other).claims_lock.load(std::memory_order_relaxed) ||
        host_->peer(other).claims_host.load(std::memory_order_relaxed)) {
      status = port_.Health(other, probe);
    }
  }
  return status;
}

absl::Status Locks::Await(absl::FunctionRef<bool()> done, int rank) {
  absl::Status status =
      port_.engine().Wait(done, [&](bool probe) { return CheckClaimants(rank, probe); },
                          {.sleepers = &ControlOf(port_, port_.rank())->sleepers,
                           .more_sleepers = &host_->host.sleepers,
                           .naps = true});
  if (!status.ok()) port_.Fail(status);
  return status;
}

// Programs avoid deadlock by taking locks in an order, which lazy requests would not keep.
absl::Status Locks::ConfirmEarlierLocks() {
  const auto earlier = std::find_if(unconfirmed_.begin(), unconfirmed_.end(), [](const auto& each) {
    return each.thread == std::this_thread::get_id();
  });
  if (earlier == unconfirmed_.end()) return absl::OkStatus();
  Route& route = port_.RouteTo(earlier->rank);
  unconfirmed_.erase(earlier);
  return route.gated() ? route.Await(route.RemoteTicket()) : absl::OkStatus();
}

void Locks::Ask(int rank, Action action) {
  const transport::Record record = {.kind = Kind::kLock, .a = static_cast<uint8_t>(action)};
  if (action == Action::kUnlock) {
    port_.RouteTo(rank).Send(record);
  } else {
    port_.RouteTo(rank).SendGate(record);
  }
}

absl::Status Locks::AskToUnlock(int rank) {
  Route& route = port_.RouteTo(rank);
  absl::Status status = route.direct_pending() ? route.Await({}) : absl::OkStatus();
  Ask(rank, Action::kUnlock);
  return status;
}

absl::Status Locks::Lock(int rank, LockType type) {
  if (port_.nic_domain()) {
    nic_.Lock(rank, type);
    return port_.status();
  }
  OSC_RETURN_IF_ERROR(ConfirmEarlierLocks());
  if (Control* const control = ControlOf(port_, rank)) {
    const Grip grip = GripOn(rank, port_.rank());
    if (grip.TryLock(type)) return absl::OkStatus();
    // Handing the lock on in turn costs several cache lines' journeys, so queueing comes second.
    for (int tries = 0; tries < kTriesBeforeQueueing && !port_.streamed(); ++tries) {
      transport::BackOff(kBackOffTime);
      if (grip.TryLock(type)) return absl::OkStatus();
    }
    // With more ranks than cores it costs a time slice, and a queue that writers keep joining never
    // ends. So behind other writers, one stays out of it for a while. Readers yield only to a
    // queue.
    bool held = false;
    const Clock::time_point queues_at = Clock::now() + kTimeBeforeQueueing;
    const auto stop_trying = [&] {
      const uint64_t state = control->lock.state.load();
      held = held || (state == 0 && grip.TryLock(type));
      return held || (state & LockWords::kReaders) != 0 || host_->host.readers.load() != 0 ||
             Clock::now() >= queues_at;
    };
    if (type == LockType::kExclusive && !port_.streamed()) {
      OSC_RETURN_IF_ERROR(Await(stop_trying, rank));
      if (held) return absl::OkStatus();
    }
    LockAttempt attempt(control->lock, host_->host, type);
    return Await([&] { return attempt.Advance(); }, rank);
  }
  Ask(rank, type == LockType::kShared ? Action::kLockShared : Action::kLockExclusive);
  // Loads and stores may follow at once.
  if (port_.flavor() == Flavor::kShared) return port_.Flush(rank, Completion::kRemote);
  unconfirmed_.push_back({std::this_thread::get_id(), rank});
  return absl::OkStatus();
}

absl::Status Locks::Unlock(int rank, LockType type) {
  if (port_.nic_domain()) {
    absl::Status status = port_.Flush(rank, Completion::kRemote);
    nic_.Unlock(rank, type);
    return status.ok() ? port_.status() : status;
  }
  const bool neighbor = ControlOf(port_, rank) != nullptr;
  absl::Status status;
  if (!neighbor) {
    std::erase_if(unconfirmed_, [&](const Unconfirmed& each) { return each.rank == rank; });
    status = AskToUnlock(rank);
  }
  status.Update(port_.Flush(rank, Completion::kRemote));
  if (neighbor && GripOn(rank, port_.rank()).Release(type)) WakeSleepers();
  return status;
}

absl::StatusOr<bool> Locks::AwaitNoWriter(int rank, Clock::duration limit) {
  bool seen = false;
  const Clock::time_point deadline = Clock::now() + limit;
  OSC_RETURN_IF_ERROR(Await(
      [&] {
        seen = seen || !HasWriter(rank);
        return seen || Clock::now() >= deadline;
      },
      rank));
  return seen;
}

absl::Status Locks::LockHost() {
  Patience patience;
  bool go = false;
  const auto may_go = [&] {
    return go = go || !writers_wait() || patience.Exhausted(host_->host.passes);
  };
  if (!may_go()) OSC_RETURN_IF_ERROR(Await(may_go, port_.rank()));
  while (true) {
    EnterHost();
    const auto neighbors = port_.neighbors();
    auto next = neighbors.begin();
    for (; next != neighbors.end(); ++next) {
      if (!HasWriter(*next)) continue;
      OSC_ASSIGN_OR_RETURN(const bool free, AwaitNoWriter(*next, kBlockadeTime));
      if (!free) break;
    }
    if (next == neighbors.end()) return absl::OkStatus();
    UnlockHost();
    // Writers that follow each other closely may never leave it free, so this wait ends too.
    OSC_RETURN_IF_ERROR(AwaitNoWriter(*next, 3 * transport::kProbeInterval).status());
  }
}

absl::Status Locks::LockAll() {
  if (port_.nic_domain()) nic_.LockNeighbors();
  OSC_RETURN_IF_ERROR(port_.nic_domain() ? port_.status() : LockHost());
  lazy_ = port_.streamed();
  if (port_.flavor() != Flavor::kShared) return absl::OkStatus();
  for (int rank = 0; rank < port_.size(); ++rank) Touch(rank);
  return port_.FlushAll(Completion::kRemote);
}

void Locks::TouchRemote(int rank) {
  if (port_.nic_domain()) return nic_.Touch(rank);
  last_touched_ = rank;
  if (touched_.insert(rank).second) Ask(rank, Action::kLockShared);
}

absl::Status Locks::UnlockAll() {
  lazy_ = false;
  last_touched_ = -1;
  absl::Status status;
  for (const int rank : touched_) status.Update(AskToUnlock(rank));
  touched_.clear();
  status.Update(port_.FlushAll(Completion::kRemote));
  port_.nic_domain() ? nic_.UnlockAll() : UnlockHost();
  return status.ok() ? port_.status() : status;
}

bool Locks::LockAllClaims(int rank) const {
  if (port_.nic_domain()) return nic_.LockAllHolds(rank);
  return ControlOf(port_, rank) != nullptr ? host_->peer(port_.rank()).claims_host.load()
                                           : touched_.contains(rank);
}

void Locks::Describe(Standing& standing) const {
  for (const auto& [origin, client] : clients_) {
    standing.locks.push_back({port_.rank(), origin, client.type, !client.queued});
  }
}

bool Locks::Handle(transport::Server& server, const transport::Record& record,
                   std::span<const std::byte> /*body*/) {
  const auto action = static_cast<Action>(record.a);
  const int origin = server.rank();
  auto client = clients_.find(origin);
  const bool holds = client != clients_.end() && !client->second.queued;
  if (action > Action::kUnlock || holds != (action == Action::kUnlock)) {
    server.Reject("a lock request out of turn");
    return true;
  }
  if (holds) {
    if (server.Lending()) return false;
    const bool wake = GripOn(port_.rank(), origin).Release(client->second.type);
    clients_.erase(client);
    if (wake) WakeNeighbors();
    return true;
  }
  if (client == clients_.end()) {
    Control& control = *ControlOf(port_, port_.rank());
    const LockType type = action == Action::kLockShared ? LockType::kShared : LockType::kExclusive;
    control.peer(origin).claims_lock.store(true, std::memory_order_relaxed);
    client = clients_.emplace(origin, Client{type, {control.lock, host_->host, type}}).first;
  }
  return Serve(client->second);
}

bool Locks::Serve(Client& client) {
  const bool granted = client.attempt.Advance();
  // A queued request counts as a sleeper, so that a neighbour's release wakes this process.
  if (std::exchange(client.queued, !granted) == granted) {
    for (auto* count : {&ControlOf(port_, port_.rank())->sleepers, &host_->host.sleepers}) {
      granted ? count->fetch_sub(1) : count->fetch_add(1);
    }
    client.checked = Clock::now();
  }
  if (!granted && Clock::now() - client.checked >= transport::kProbeInterval) {
    client.checked = Clock::now();
    const absl::Status status = CheckClaimants(port_.rank(), !port_.engine().delivering());
    if (!status.ok()) port_.Fail(status);
  }
  return granted;
}

}  // namespace osc::sync
