#include "sync/signals.h"

#include "absl/strings/str_cat.h"
#include "transport/error.h"
#include "transport/wire.h"

namespace osc::sync {
namespace {

using transport::Kind;
using transport::Record;
using transport::Route;

// Counters wrap.
bool Reached(const std::atomic<uint32_t>& counter, uint32_t count) {
  return static_cast<int32_t>(counter.load() - count) >= 0;
}

// A wait probes the rank that it needs next. Those that it will need later get one probe in so
// many.
constexpr unsigned kProbesPerSurvey = 16;

// A veto is the barrier's parity, an error class and a rank. The class makes it non-zero.
constexpr int kParityShift = 40;
constexpr int kClassShift = 32;

uint64_t MakeVeto(uint32_t barrier, ErrorClass error_class, int rank) {
  return uint64_t{barrier & 1} << kParityShift | static_cast<uint64_t>(error_class) << kClassShift |
         static_cast<uint32_t>(rank);
}

ErrorClass ClassOf(uint64_t veto) { return static_cast<ErrorClass>(veto >> kClassShift & 0xff); }

}  // namespace

Signals::Signals(transport::Port& port) : port_(port) { port.Install(Kind::kSignal, *this); }

void Signals::Raise(Control& control, int sender, const Signal& signal) {
  if (signal.veto != 0) {
    control.vetoes[signal.veto >> kParityShift & 1].store(signal.veto, std::memory_order_relaxed);
  }
  (signal.counter == Counter::kArrival ? control.arrivals[signal.round]
   : signal.counter == Counter::kPost  ? control.peer(sender).posts
                                       : control.peer(sender).completes)
      .fetch_add(1);
}

void Signals::Send(int rank, const Signal& signal) {
  Control* const control = ControlOf(port_, rank);
  const Route* const used = port_.FindRoute(rank);
  // A post says nothing of this rank's own requests, so it must not wait behind them.
  const bool follows_data = signal.counter != Counter::kPost;
  if (control != nullptr && (!follows_data || used == nullptr || used->confirmed())) {
    Raise(*control, port_.rank(), signal);
    if (control->sleepers.load() != 0) port_.Wake(rank);
    return;
  }
  const Record record = {.kind = Kind::kSignal,
                         .flags = follows_data ? uint8_t{0} : uint8_t{transport::kUnordered},
                         .a = static_cast<uint8_t>(signal.counter),
                         .b = signal.round,
                         .size = signal.veto == 0 ? 0 : uint32_t{sizeof signal.veto}};
  // Toward a neighbour it counts as unconfirmed, so that no later atomic add overtakes it.
  Route& route = port_.RouteTo(rank);
  std::byte* const body = control != nullptr ? route.Send(record) : route.Tell(record);
  if (signal.veto != 0) transport::Store(body, signal.veto);
}

bool Signals::Handle(transport::Server& server, const Record& record,
                     std::span<const std::byte> body) {
  const Signal signal = {static_cast<Counter>(record.a), record.b,
                         transport::Reader(body).Take<uint64_t>()};
  if (signal.counter > Counter::kComplete || signal.round >= Control::kRounds ||
      ClassOf(signal.veto) > ErrorClass::kWin) {
    server.Reject("an unknown signal");
    return true;
  }
  if (signal.counter != Counter::kPost && server.Lending()) return false;
  Raise(mine(), server.rank(), signal);
  return true;
}

absl::Status Signals::AwaitSent(std::span<const int> ranks) {
  port_.engine().PushAll();
  absl::Status status;
  for (const int rank : ranks) {
    if (Route* const route = port_.FindRoute(rank))
      status.Update(route->Await(route->SentTicket()));
  }
  return status;
}

// `survey` checks on the ranks that the caller will wait for next.
absl::Status Signals::Await(const std::atomic<uint32_t>& counter, uint32_t count, int rank,
                            absl::FunctionRef<absl::Status()> survey) {
  unsigned probes = 0;
  const auto check = [&](bool probe) {
    OSC_RETURN_IF_ERROR(port_.Health(rank, probe));
    return probe && ++probes % kProbesPerSurvey == 0 ? survey() : absl::OkStatus();
  };
  return port_.engine().Wait([&] { return Reached(counter, count); }, check,
                             {.sleepers = &mine().sleepers});
}

absl::Status Signals::AwaitEach(std::span<const int> ranks,
                                std::atomic<uint32_t> PeerWords::* counter,
                                uint32_t Tally::* count) {
  const auto survey = [&] {
    for (const int rank : ranks) {
      OSC_RETURN_IF_ERROR(CheckDue(mine().peer(rank).*counter, tallies_[rank].*count, rank));
    }
    return absl::OkStatus();
  };
  for (const int rank : ranks) {
    OSC_RETURN_IF_ERROR(Await(mine().peer(rank).*counter, tallies_[rank].*count, rank, survey));
  }
  return absl::OkStatus();
}

// A rank that has done its part may leave.
absl::Status Signals::CheckDue(const std::atomic<uint32_t>& counter, uint32_t count, int rank) {
  if (Reached(counter, count)) return absl::OkStatus();
  const absl::Status health = port_.Health(rank, /*probe=*/true);
  return Reached(counter, count) ? absl::OkStatus() : health;
}

absl::Status Signals::AwaitArrival(uint32_t barrier, size_t round) {
  const int size = port_.size();
  const auto behind = [&](size_t each) { return (port_.rank() - (1 << each) + size) % size; };
  return Await(mine().arrivals[round], barrier, behind(round), [&] {
    absl::Status status;
    for (size_t later = round + 1; int64_t{1} << later < size; ++later) {
      status.Update(CheckDue(mine().arrivals[later], barrier, behind(later)));
    }
    return status;
  });
}

// A dissemination barrier: in round k, signal the rank 2^k ahead and wait for the one 2^k behind.
absl::Status Signals::Barrier(const absl::Status& objection) {
  // Having met a dead rank, the caller may have left epochs open on which the others wait.
  if (!port_.loss().ok()) port_.Fail(port_.loss());
  OSC_RETURN_IF_ERROR(port_.status());
  const uint32_t barrier = ++barriers_;
  const int size = port_.size();
  std::atomic<uint64_t>& heard = mine().vetoes[barrier & 1];
  Signal signal = {Counter::kArrival};
  if (!objection.ok()) signal.veto = MakeVeto(barrier, ErrorClassOf(objection), port_.rank());
  for (int distance = 1; distance < size; distance *= 2, ++signal.round) {
    const int ahead = (port_.rank() + distance) % size;
    Send(ahead, signal);
    absl::Status status = AwaitSent({&ahead, 1});
    if (status.ok()) status = AwaitArrival(barrier, signal.round);
    if (!status.ok()) {
      // The ranks that wait for this one's later rounds must hear of it.
      port_.Fail(status);
      return status;
    }
    if (signal.veto == 0) signal.veto = heard.load(std::memory_order_relaxed);
  }
  if (signal.veto == 0) return absl::OkStatus();
  heard.store(0, std::memory_order_relaxed);
  if (!objection.ok()) return objection;
  return Error(ClassOf(signal.veto),
               absl::StrCat("the call was refused on rank ", static_cast<uint32_t>(signal.veto)));
}

absl::Status Signals::Post(std::span<const int> origins, bool urgent) {
  for (const int origin : origins) {
    ++tallies_[origin].posts;
    Send(origin, {Counter::kPost});
  }
  return urgent ? AwaitSent(origins) : absl::OkStatus();
}

absl::Status Signals::AwaitPosts(std::span<const int> targets, bool wait) {
  for (const int target : targets) ++tallies_[target].starts;
  return wait ? AwaitEach(targets, &PeerWords::posts, &Tally::starts) : absl::OkStatus();
}

absl::Status Signals::Complete(std::span<const int> targets) {
  absl::Status status;
  for (const int target : targets) {
    Route* const route = port_.FindRoute(target);
    if (route != nullptr && route->direct_pending()) status.Update(route->Await({}));
    Send(target, {Counter::kComplete});
  }
  status.Update(AwaitSent(targets));
  return status;
}

absl::Status Signals::AwaitCompletes(std::span<const int> origins) {
  return AwaitEach(origins, &PeerWords::completes, &Tally::posts);
}

absl::StatusOr<bool> Signals::TestCompletes(std::span<const int> origins) {
  port_.engine().Progress();
  for (const int origin : origins) {
    const auto done = [&] {
      return Reached(mine().peer(origin).completes, tallies_[origin].posts);
    };
    if (done()) continue;
    const absl::Status health = port_.Health(origin, /*probe=*/true);
    if (done()) continue;
    OSC_RETURN_IF_ERROR(health);
    return false;
  }
  return true;
}

void Signals::Describe(Standing& standing) const {
  standing.barriers = barriers_;
  for (int rank = 0; rank < port_.size(); ++rank) {
    const auto tally = tallies_.find(rank);
    if (tally == tallies_.end()) continue;
    const PeerWords& peer = mine().peer(rank);
    if (!Reached(peer.posts, tally->second.starts)) standing.posts_due.push_back(rank);
    if (!Reached(peer.completes, tally->second.posts)) standing.completes_due.push_back(rank);
  }
}

}  // namespace osc::sync
