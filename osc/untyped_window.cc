// UntypedWindow's life cycle and synchronization. See also operations.cc and notified.cc.
#include "osc/untyped_window.h"

namespace osc {

using debug::Verb;
using transport::Guard;

absl::StatusOr<UntypedWindow> UntypedWindow::Make(const Group& group,
                                                  const internal::WindowState::Recipe& recipe,
                                                  const Hints& hints) {
  OSC_ASSIGN_OR_RETURN(auto state, internal::WindowState::Make(group, recipe, hints));
  return UntypedWindow(std::move(state));
}

absl::StatusOr<UntypedWindow> UntypedWindow::Allocate(const Group& group, int64_t size,
                                                      int64_t disp_unit, const Hints& hints) {
  return Make(group, {"Allocate", Flavor::kAllocate, nullptr, size, disp_unit}, hints);
}

absl::StatusOr<UntypedWindow> UntypedWindow::AllocateShared(const Group& group, int64_t size,
                                                            int64_t disp_unit, const Hints& hints) {
  return Make(group, {"AllocateShared", Flavor::kShared, nullptr, size, disp_unit}, hints);
}

absl::StatusOr<UntypedWindow> UntypedWindow::Create(const Group& group, void* base, int64_t size,
                                                    int64_t disp_unit, const Hints& hints) {
  return Make(group, {"Create", Flavor::kCreate, base, size, disp_unit}, hints);
}

absl::StatusOr<UntypedWindow> UntypedWindow::CreateDynamic(const Group& group, const Hints& hints) {
  return Make(group, {"CreateDynamic", Flavor::kDynamic}, hints);
}

UntypedWindow::~UntypedWindow() {
  if (state_ == nullptr) return;
  state_->Abandon("the window without freeing it");
  state_->Close(/*agreed=*/false);
}

absl::Status UntypedWindow::Free() { return state_->Free(); }

Segment UntypedWindow::local() const {
  const transport::Member& self = state_->port.member(rank());
  return {self.base, self.base == nullptr ? 0 : static_cast<int64_t>(self.size),
          static_cast<int64_t>(self.disp_unit)};
}

absl::StatusOr<Segment> UntypedWindow::SharedQuery(int rank) const {
  const transport::Port& port = state_->port;
  // Loads and stores are only sound where locks are held when Lock returns.
  const auto reachable = [&](int each) {
    return port.member(each).base != nullptr &&
           (port.member(each).mapped || flavor() == Flavor::kShared);
  };
  if (flavor() == Flavor::kDynamic) {
    return state_->Describe("SharedQuery",
                            Error(ErrorClass::kRmaFlavor, "a dynamic window has no segments"));
  }
  if (rank == kProcNull) {
    rank = 0;
    while (rank < size() && (!reachable(rank) || port.member(rank).size == 0)) ++rank;
    if (rank == size()) rank = 0;
  }
  OSC_RETURN_IF_ERROR(state_->Describe("SharedQuery", rank, state_->CheckRank(rank)));
  const transport::Member& member = port.member(rank);
  const auto disp_unit = static_cast<int64_t>(member.disp_unit);
  if (!reachable(rank)) return Segment{nullptr, 0, disp_unit};
  return Segment{member.base, static_cast<int64_t>(member.size), disp_unit};
}

namespace {

Verb VerbOf(transport::Port::Completion completion) {
  return completion == transport::Port::Completion::kLocal ? Verb::kFlushLocal : Verb::kFlush;
}

}  // namespace

absl::Status UntypedWindow::Attach(void* base, int64_t size) {
  const Guard guard(state_->port.engine());
  return state_->Describe("Attach", state_->port.AttachMemory(reinterpret_cast<uintptr_t>(base),
                                                              static_cast<uint64_t>(size)));
}

absl::Status UntypedWindow::Detach(const void* base) {
  const Guard guard(state_->port.engine());
  return state_->Describe("Detach", state_->port.DetachMemory(reinterpret_cast<uintptr_t>(base)));
}

absl::Status UntypedWindow::Fence(Assertions assertions) {
  return state_->Run({.verb = Verb::kFence, .name = "Fence", .assertions = assertions},
                     [&] { return state_->synchronizer.Fence(assertions); });
}

absl::Status UntypedWindow::Post(std::span<const int> origins, Assertions assertions) {
  return state_->Run(
      {.verb = Verb::kPost, .name = "Post", .assertions = assertions, .ranks = origins},
      [&] { return state_->synchronizer.Post(origins, assertions); });
}

absl::Status UntypedWindow::Post(const Group& origins, Assertions assertions) {
  const auto ranks = state_->Translate(origins);
  return ranks.ok() ? Post(*ranks, assertions) : state_->Describe("Post", ranks.status());
}

absl::Status UntypedWindow::Start(std::span<const int> targets, Assertions assertions) {
  return state_->Run(
      {.verb = Verb::kStart, .name = "Start", .assertions = assertions, .ranks = targets},
      [&] { return state_->synchronizer.Start(targets, assertions); });
}

absl::Status UntypedWindow::Start(const Group& targets, Assertions assertions) {
  const auto ranks = state_->Translate(targets);
  return ranks.ok() ? Start(*ranks, assertions) : state_->Describe("Start", ranks.status());
}

absl::Status UntypedWindow::Complete() {
  return state_->Run({Verb::kComplete, "Complete"},
                     [&] { return state_->synchronizer.Complete(); });
}

absl::Status UntypedWindow::Wait() {
  return state_->Run({Verb::kWait, "Wait"}, [&] { return state_->synchronizer.Wait(); });
}

absl::StatusOr<bool> UntypedWindow::Test() {
  debug::Call call = {Verb::kWait, "Test"};
  OSC_RETURN_IF_ERROR(state_->Run(call, [&]() -> absl::Status {
    OSC_ASSIGN_OR_RETURN(call.reached, state_->synchronizer.Test());
    return absl::OkStatus();
  }));
  return call.reached;
}

absl::Status UntypedWindow::LockSlowly(LockType type, int rank, Assertions assertions) {
  if (!state_->HasRank(rank) && rank != kProcNull) {
    return state_->Describe("Lock", rank, state_->CheckRank(rank));
  }
  return state_->Run({Verb::kLock, "Lock", rank, assertions, type},
                     [&] { return state_->synchronizer.Lock(rank, type, assertions); });
}

absl::Status UntypedWindow::UnlockSlowly(int rank) {
  if (!state_->HasRank(rank)) return OnNoRank("Unlock", rank);
  return state_->Run({Verb::kUnlock, "Unlock", rank},
                     [&] { return state_->synchronizer.Unlock(rank); });
}

absl::Status UntypedWindow::OnNoRank(const char* call, int rank) const {
  return rank == kProcNull ? absl::OkStatus()
                           : state_->Describe(call, rank, state_->CheckRank(rank));
}

absl::Status UntypedWindow::LockAll(Assertions assertions) {
  if (assertions == 0 && state_->synchronizer.TryLockAll()) return absl::OkStatus();
  return state_->Run({.verb = Verb::kLockAll, .name = "LockAll", .assertions = assertions},
                     [&] { return state_->synchronizer.LockAll(assertions); });
}

absl::Status UntypedWindow::UnlockAll() {
  if (state_->synchronizer.TryUnlockAll()) return absl::OkStatus();
  return state_->Run({Verb::kUnlockAll, "UnlockAll"},
                     [&] { return state_->synchronizer.UnlockAll(); });
}

absl::Status UntypedWindow::FlushSlowly(const char* call, int rank, Completion completion) {
  if (!state_->HasRank(rank)) return OnNoRank(call, rank);
  return state_->Run({VerbOf(completion), call, rank},
                     [&] { return state_->synchronizer.Flush(rank, completion); });
}

absl::Status UntypedWindow::FlushEvery(const char* call, Completion completion) {
  if (state_->lanes.front().quiet && state_->synchronizer.InLockAll()) {
    transport::FullFence();
    return absl::OkStatus();
  }
  return state_->Run({VerbOf(completion), call},
                     [&] { return state_->synchronizer.FlushAll(completion); });
}

absl::Status UntypedWindow::FlushThread(int rank) {
  if (!state_->HasRank(rank)) return OnNoRank("FlushThread", rank);
  return state_->Run({Verb::kFlushThread, "FlushThread", rank},
                     [&] { return state_->synchronizer.FlushThread(rank); });
}

absl::Status UntypedWindow::FlushThreadAll() {
  return state_->Run({Verb::kFlushThread, "FlushThreadAll"},
                     [&] { return state_->synchronizer.FlushThread(std::nullopt); });
}

absl::Status UntypedWindow::Sync() {
  if (state_->lanes.front().quiet) {
    transport::FullFence();
    return absl::OkStatus();
  }
  return state_->Run({Verb::kSync, "Sync"}, [&] { return state_->synchronizer.Sync(); });
}

}  // namespace osc
