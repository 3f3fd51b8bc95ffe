// UntypedWindow's life cycle and synchronization. Its operations are in operations.cc.
#include "osc/untyped_window.h"

#include "absl/strings/str_cat.h"

namespace osc {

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

absl::Status CheckDynamic(const transport::Port& port) {
  OSC_RETURN_IF_ERROR(port.status());
  if (port.flavor() == Flavor::kDynamic) return absl::OkStatus();
  return Error(ErrorClass::kRmaFlavor, "the window is not dynamic");
}

}  // namespace

absl::Status UntypedWindow::Attach(void* base, int64_t size) {
  const Guard guard(state_->port.engine());
  absl::Status status = CheckDynamic(state_->port);
  if (size < 0) status.Update(Error(ErrorClass::kSize, "the size is negative"));
  if (base == nullptr && size > 0) status.Update(Error(ErrorClass::kBase, "the base is null"));
  if (status.ok()) {
    status = state_->port.regions().Attach(reinterpret_cast<uintptr_t>(base),
                                           static_cast<uint64_t>(size));
  }
  return state_->Describe("Attach", std::move(status));
}

absl::Status UntypedWindow::Detach(const void* base) {
  const Guard guard(state_->port.engine());
  absl::Status status = CheckDynamic(state_->port);
  if (status.ok()) status = state_->port.regions().Detach(reinterpret_cast<uintptr_t>(base));
  // The caller may free the memory next.
  if (status.ok()) state_->port.StopLending();
  return state_->Describe("Detach", std::move(status));
}

absl::Status UntypedWindow::Fence(Assertions assertions) {
  return state_->Describe("Fence", state_->synchronizer.Fence(assertions));
}

absl::Status UntypedWindow::Post(std::span<const int> origins, Assertions assertions) {
  return state_->Describe("Post", state_->synchronizer.Post(origins, assertions));
}

absl::Status UntypedWindow::Post(const Group& origins, Assertions assertions) {
  const auto ranks = state_->Translate(origins);
  return ranks.ok() ? Post(*ranks, assertions) : state_->Describe("Post", ranks.status());
}

absl::Status UntypedWindow::Start(std::span<const int> targets, Assertions assertions) {
  return state_->Describe("Start", state_->synchronizer.Start(targets, assertions));
}

absl::Status UntypedWindow::Start(const Group& targets, Assertions assertions) {
  const auto ranks = state_->Translate(targets);
  return ranks.ok() ? Start(*ranks, assertions) : state_->Describe("Start", ranks.status());
}

absl::Status UntypedWindow::Complete() {
  return state_->Describe("Complete", state_->synchronizer.Complete());
}

absl::Status UntypedWindow::Wait() { return state_->Describe("Wait", state_->synchronizer.Wait()); }

absl::StatusOr<bool> UntypedWindow::Test() {
  absl::StatusOr<bool> done = state_->synchronizer.Test();
  if (!done.ok()) return state_->Describe("Test", done.status());
  return done;
}

absl::Status UntypedWindow::LockSlowly(LockType type, int rank, Assertions assertions) {
  if (!state_->HasRank(rank) && rank != kProcNull) {
    return state_->Describe("Lock", rank, state_->CheckRank(rank));
  }
  return state_->Describe("Lock", rank, state_->synchronizer.Lock(rank, type, assertions));
}

absl::Status UntypedWindow::UnlockSlowly(int rank) {
  if (rank == kProcNull) return absl::OkStatus();
  return state_->Describe(
      "Unlock", rank,
      state_->HasRank(rank) ? state_->synchronizer.Unlock(rank) : state_->CheckRank(rank));
}

absl::Status UntypedWindow::LockAll(Assertions assertions) {
  return state_->Describe("LockAll", state_->synchronizer.LockAll(assertions));
}

absl::Status UntypedWindow::UnlockAll() {
  return state_->Describe("UnlockAll", state_->synchronizer.UnlockAll());
}

absl::Status UntypedWindow::FlushSlowly(const char* call, int rank, Completion completion) {
  if (rank == kProcNull) return absl::OkStatus();
  return state_->Describe(call, rank,
                          state_->HasRank(rank) ? state_->synchronizer.Flush(rank, completion)
                                                : state_->CheckRank(rank));
}

absl::Status UntypedWindow::FlushEvery(const char* call, Completion completion) {
  if (state_->lanes.front().quiet && state_->synchronizer.InLockAll()) {
    transport::FullFence();
    return absl::OkStatus();
  }
  return state_->Describe(call, state_->synchronizer.FlushAll(completion));
}

absl::Status UntypedWindow::Sync() { return state_->Describe("Sync", state_->synchronizer.Sync()); }

}  // namespace osc
