// UntypedWindow's notified access, and its waits on this rank's counters and cells.
#include <bit>

#include "absl/strings/str_cat.h"
#include "osc/untyped_window.h"

namespace osc {
namespace {

using debug::Verb;
using transport::Pattern;

absl::Status CheckCounter(int counter) {
  if (counter >= 0 && counter < kNotificationCounters) [[likely]]
    return absl::OkStatus();
  return Error(ErrorClass::kArg, absl::StrCat("there is no counter ", counter, "; they are 0 to ",
                                              kNotificationCounters - 1));
}

absl::Status CheckNotification(const internal::WindowState& state, int rank, int counter) {
  OSC_RETURN_IF_ERROR(CheckCounter(counter));
  if (rank == kProcNull) return absl::OkStatus();
  if (!state.HasRank(rank)) return state.CheckRank(rank);
  return state.synchronizer.CheckPassive(rank, "a notifying call");
}

absl::Status Raise(internal::WindowState& state, const Target& target, int counter) {
  if (state.port.flavor() != Flavor::kDynamic || target.count == 0) [[likely]] {
    return state.notifications.Raise(target.rank, counter);
  }
  OSC_ASSIGN_OR_RETURN(const Pattern pattern,
                       Pattern::Of(target.layout.shape(), static_cast<uint64_t>(target.count)));
  return state.notifications.RaiseIfAttached(target.rank, counter,
                                             static_cast<uint64_t>(target.displacement), pattern);
}

absl::StatusOr<const std::byte*> LocateCell(transport::Port& port, int64_t displacement,
                                            size_t size) {
  if (size > sizeof(uint64_t) || !std::has_single_bit(size)) {
    return Error(ErrorClass::kSize, "a cell has 1, 2, 4 or 8 bytes");
  }
  const transport::Guard guard(port.engine());
  OSC_RETURN_IF_ERROR(port.status());
  int64_t offset = 0;
  if (displacement < 0 ||
      __builtin_mul_overflow(
          displacement, port.flavor() == Flavor::kDynamic ? 1 : port.member(port.rank()).disp_unit,
          &offset)) {
    return Error(ErrorClass::kDisp,
                 absl::StrCat("the displacement ", displacement, " is not in 0 to 2^63 bytes"));
  }
  if (!port.Covers(port.rank(), static_cast<uint64_t>(offset), Pattern::Bytes(size))) {
    return port.RangeError(port.rank(), static_cast<uint64_t>(offset), Pattern::Bytes(size));
  }
  const std::byte* const cell = transport::Displace(port.local_base(), offset);
  if (reinterpret_cast<uintptr_t>(cell) % size == 0) return cell;
  return Error(ErrorClass::kDisp, absl::StrCat("the cell is not aligned to its ", size, " bytes"));
}

// Puts are plain stores, which a race detector would report.
template <typename Word>
[[gnu::no_sanitize_thread]] bool Holds(const std::byte* cell,
                                       absl::FunctionRef<bool(const void*)> holds) {
  const Word value = *reinterpret_cast<const volatile Word*>(cell);
  return holds(&value);
}

}  // namespace

absl::Status UntypedWindow::Notified(const char* call, const Target& target, int counter,
                                     absl::FunctionRef<absl::Status()> issue) {
  OSC_RETURN_IF_ERROR(
      state_->Describe(call, target.rank, CheckNotification(*state_, target.rank, counter)));
  OSC_RETURN_IF_ERROR(issue());
  if (target.rank == kProcNull) return absl::OkStatus();
  return state_->Run({.verb = Verb::kNotify,
                      .name = call,
                      .target = target.rank,
                      .item = static_cast<uint64_t>(counter)},
                     [&] { return Raise(*state_, target, counter); });
}

absl::Status UntypedWindow::PutNotify(const Origin& origin, const Target& target, int counter,
                                      Request* request) {
  return Notified("PutNotify", target, counter, [&] { return Put(origin, target, request); });
}

absl::Status UntypedWindow::GetNotify(const Result& result, const Target& target, int counter,
                                      Request* request) {
  return Notified("GetNotify", target, counter, [&] { return Get(result, target, request); });
}

absl::Status UntypedWindow::AccumulateNotify(const Origin& origin, const Target& target, Op op,
                                             int counter, Request* request) {
  return Notified("AccumulateNotify", target, counter,
                  [&] { return Accumulate(origin, target, op, request); });
}

absl::Status UntypedWindow::GetAccumulateNotify(const Origin& origin, const Result& result,
                                                const Target& target, Op op, int counter,
                                                Request* request) {
  return Notified("GetAccumulateNotify", target, counter,
                  [&] { return GetAccumulate(origin, result, target, op, request); });
}

absl::Status UntypedWindow::PutBytesNotify(const void* origin, size_t size, int rank,
                                           int64_t displacement, int counter) {
  return Notified("PutNotify", {rank, displacement, static_cast<int64_t>(size), Layout::Bytes(1)},
                  counter, [&] { return PutBytes(origin, size, rank, displacement); });
}

absl::Status UntypedWindow::Notify(int rank, int counter) {
  return Notified("Notify", {rank, 0, 0, Layout::Bytes(1)}, counter,
                  [] { return absl::OkStatus(); });
}

absl::StatusOr<uint64_t> UntypedWindow::UseCounter(const char* name, int counter, uint64_t at_least,
                                                   bool reset) {
  OSC_RETURN_IF_ERROR(state_->Describe(name, CheckCounter(counter)));
  debug::Call call = {.verb = Verb::kCounter, .name = name, .item = static_cast<uint64_t>(counter)};
  uint64_t value = 0;
  OSC_RETURN_IF_ERROR(state_->Run(call, [&]() -> absl::Status {
    OSC_ASSIGN_OR_RETURN(value, state_->notifications.Read(counter, reset));
    call.reached = value >= at_least;
    return absl::OkStatus();
  }));
  return value;
}

absl::StatusOr<uint64_t> UntypedWindow::ReadCounter(int counter) {
  return UseCounter("ReadCounter", counter, 1, /*reset=*/false);
}

absl::StatusOr<uint64_t> UntypedWindow::ResetCounter(int counter) {
  return UseCounter("ResetCounter", counter, 1, /*reset=*/true);
}

absl::StatusOr<bool> UntypedWindow::TestCounter(int counter, uint64_t at_least) {
  OSC_ASSIGN_OR_RETURN(const uint64_t value,
                       UseCounter("TestCounter", counter, at_least, /*reset=*/false));
  return value >= at_least;
}

absl::Status UntypedWindow::WaitCounter(int counter, uint64_t at_least) {
  OSC_RETURN_IF_ERROR(state_->Describe("WaitCounter", CheckCounter(counter)));
  return state_->Run({.verb = Verb::kCounter,
                      .name = "WaitCounter",
                      .item = static_cast<uint64_t>(counter),
                      .amount = at_least},
                     [&] { return state_->notifications.Wait(counter, at_least); });
}

absl::Status UntypedWindow::WaitUntil(int64_t displacement, size_t size,
                                      absl::FunctionRef<bool(const void* value)> holds) {
  const absl::StatusOr<const std::byte*> cell = LocateCell(state_->port, displacement, size);
  if (!cell.ok()) return state_->Describe("WaitUntil", cell.status());
  const auto load_and_test = size == 8   ? Holds<uint64_t>
                             : size == 4 ? Holds<uint32_t>
                             : size == 2 ? Holds<uint16_t>
                                         : Holds<uint8_t>;
  const uint64_t offset =
      reinterpret_cast<uintptr_t>(*cell) - reinterpret_cast<uintptr_t>(state_->port.local_base());
  bool held = false;
  return state_->Run({.verb = Verb::kCell, .name = "WaitUntil", .item = offset, .amount = size},
                     [&] {
                       absl::Status status = state_->notifications.WaitForStore(
                           [&] { return held = held || load_and_test(*cell, holds); });
                       transport::FullFence();
                       return status;
                     });
}

}  // namespace osc
