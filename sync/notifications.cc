#include "sync/notifications.h"

#include <algorithm>

#include "sync/control.h"
#include "transport/cpu.h"
#include "transport/error.h"
#include "transport/wire.h"

namespace osc::sync {

using transport::Guard;
using transport::Kind;
using transport::Route;

static_assert(kNotificationCounters == 256, "a record names its counter in one byte");

Notifications::Notifications(transport::Port& port, Synchronizer& synchronizer, size_t offset)
    : port_(port), synchronizer_(synchronizer), offset_(offset) {
  port.Install(Kind::kNotify, *this);
  // The rank may be asleep in WaitForStore.
  port.OnSilentPut([&port](int rank) {
    transport::FullFence();
    const Control* const control = ControlOf(port, rank);
    if (control != nullptr && control->sleepers.load() != 0) port.Wake(rank);
  });
}

bool Notifications::Add(int rank, int counter) {
  CounterOf(rank, counter).fetch_add(1);
  return ControlOf(port_, rank)->sleepers.load() != 0;
}

absl::Status Notifications::RaiseIfAttached(int rank, int counter, uint64_t address,
                                            const transport::Pattern& pattern) {
  if (pattern.contiguous()) {
    return Raise(rank, counter, {address + static_cast<uint64_t>(pattern.begin), pattern.size});
  }
  OSC_RETURN_IF_ERROR(synchronizer_.Flush(rank, transport::Port::Completion::kRemote));
  return Raise(rank, counter);
}

absl::Status Notifications::Raise(int rank, int counter, const Condition& condition) {
  if (!port_.streamed()) {
    if (!Add(rank, counter)) return absl::OkStatus();
    const Guard guard(port_.engine());
    port_.Wake(rank);
    return absl::OkStatus();
  }
  const Guard guard(port_.engine());
  OSC_RETURN_IF_ERROR(port_.status());
  Route* const used = port_.FindRoute(rank);
  if (used != nullptr && used->direct_pending()) OSC_RETURN_IF_ERROR(used->Await({}));
  const bool landed = (used == nullptr || used->confirmed()) && condition.size == 0;
  if (rank == port_.rank() || (landed && ControlOf(port_, rank) != nullptr)) {
    if (Add(rank, counter)) port_.Wake(rank);
    return absl::OkStatus();
  }
  synchronizer_.Touch(rank);
  Route& route = port_.RouteTo(rank);
  OSC_RETURN_IF_ERROR(route.AdmitRecord());
  std::byte* const body =
      route.Send({.kind = Kind::kNotify,
                  .a = static_cast<uint8_t>(counter),
                  .size = condition.size == 0 ? 0 : uint32_t{sizeof condition}});
  if (condition.size != 0) transport::Store(body, condition);
  port_.engine().PushAll();
  return absl::OkStatus();
}

bool Notifications::Handle(transport::Server& server, const transport::Record& record,
                           std::span<const std::byte> body) {
  // Once it has seen the counter, the target may overwrite what a get is still reading.
  if (server.Lending()) return false;
  const auto condition = transport::Reader(body).Take<Condition>();
  if (condition.size > INT64_MAX) {
    server.Reject("a notification of an impossible size");
  } else if (condition.size == 0 || port_.Covers(port_.rank(), condition.address,
                                                 transport::Pattern::Bytes(condition.size))) {
    CounterOf(port_.rank(), record.a).fetch_add(1);
  }
  return true;
}

absl::StatusOr<uint64_t> Notifications::Read(int counter, bool reset) {
  const Guard guard(port_.engine());
  if (port_.streamed()) port_.engine().Progress();
  OSC_RETURN_IF_ERROR(port_.status());
  return reset ? CounterOf(port_.rank(), counter).exchange(0) : value(counter);
}

absl::Status Notifications::Wait(int counter, uint64_t count) {
  return AwaitAnyRank([&] { return value(counter) >= count; }, /*naps=*/false);
}

absl::Status Notifications::WaitForStore(absl::FunctionRef<bool()> done) {
  return AwaitAnyRank(done, /*naps=*/true);
}

// Any rank may be the one to end the wait, so the death of any ends it. They are probed in turn,
// all within a second.
absl::Status Notifications::AwaitAnyRank(absl::FunctionRef<bool()> done, bool naps) {
  const Guard guard(port_.engine());
  if (ControlOf(port_, port_.rank()) == nullptr) return port_.status();
  const int turns =
      std::min<int>(port_.size(), std::chrono::seconds(1) / transport::kProbeInterval);
  int turn = port_.rank() % turns;
  const auto check = [&](bool probe) {
    if (probe) turn = (turn + 1) % turns;
    absl::Status status;
    for (int rank = 0; rank < port_.size() && status.ok(); ++rank) {
      status = port_.Health(rank, probe && rank % turns == turn);
    }
    return status;
  };
  return port_.engine().Wait(done, check,
                             {.sleepers = &ControlOf(port_, port_.rank())->sleepers, .naps = naps});
}

}  // namespace osc::sync
