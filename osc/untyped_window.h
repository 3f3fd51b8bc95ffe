// A window of bytes, with MPI's calls one for one and a status from each.
//
//   OSC_ASSIGN_OR_RETURN(auto window, osc::UntypedWindow::Allocate(world, 4096, /*disp_unit=*/8));
//   const osc::Layout word = osc::Layout::Of<int64_t>();
//   OSC_RETURN_IF_ERROR(window.Lock(osc::LockType::kShared, right));
//   OSC_RETURN_IF_ERROR(window.Accumulate({&one, 1, word}, {right, 0, 1, word}, osc::Op::kSum));
//   OSC_RETURN_IF_ERROR(window.Unlock(right));
//   return window.Free();
//
// Any number of threads may call it. A refused call writes nothing and leaves the window usable.
// Creation, Fence and Free are collective: when one rank's call is refused, it still waits for the
// others, and then fails on all. Layouts need not outlive the call that takes them.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "accumulate/element.h"
#include "osc/hints.h"
#include "osc/layout.h"
#include "osc/request.h"
#include "osc/window_state.h"
#include "osc/world.h"
#include "sync/modes.h"
#include "transport/copy.h"

namespace osc {

// `count` repetitions of a layout: to read, to write, and in a target's window. `data` may be null
// if the layout holds addresses. A dynamic window's displacement is an address at the target.
struct Origin {
  const void* data;
  int64_t count;
  const Layout& layout;
};
struct Result {
  void* data;
  int64_t count;
  const Layout& layout;
};
struct Target {
  int rank;
  int64_t displacement;
  int64_t count;
  const Layout& layout;
};

// A rank's part of a window.
struct Segment {
  void* base;
  int64_t size;
  int64_t disp_unit;
};

class UntypedWindow {
 public:
  // Allocated memory is not zeroed.
  static absl::StatusOr<UntypedWindow> Allocate(const Group& group, int64_t size, int64_t disp_unit,
                                                const Hints& hints = {});
  static absl::StatusOr<UntypedWindow> AllocateShared(const Group& group, int64_t size,
                                                      int64_t disp_unit, const Hints& hints = {});
  static absl::StatusOr<UntypedWindow> Create(const Group& group, void* base, int64_t size,
                                              int64_t disp_unit, const Hints& hints = {});
  static absl::StatusOr<UntypedWindow> CreateDynamic(const Group& group, const Hints& hints = {});

  UntypedWindow(UntypedWindow&&) = default;
  UntypedWindow& operator=(UntypedWindow other) noexcept {
    state_.swap(other.state_);
    return *this;
  }
  // Never blocks. Unless the window was freed, it fails on all ranks.
  ~UntypedWindow();

  // Waits for all ranks. On a window that has failed it lets go of this rank's part, and says why.
  absl::Status Free();

  const Group& group() const { return state_->group; }
  int rank() const { return state_->port.rank(); }
  int size() const { return state_->port.size(); }
  Flavor flavor() const { return state_->port.flavor(); }
  // This rank's part.
  Segment local() const;
  // The rank's part if this process can load and store it, else size 0. kProcNull gives the first
  // part that is not empty.
  absl::StatusOr<Segment> SharedQuery(int rank) const;
  // The hints in effect; osc_transport lists the routes in use.
  Hints hints() const { return state_->hints(); }
  absl::Status SetHints(const Hints& hints) { return state_->SetHints(hints); }

  // Local, for dynamic windows.
  absl::Status Attach(void* base, int64_t size);
  absl::Status Detach(const void* base);

  // The data that is sent must fit where it goes. With a `request`, these are MPI's request-based
  // calls, which need a passive epoch.
  absl::Status Put(const Origin& origin, const Target& target, Request* request = nullptr);
  absl::Status Get(const Result& result, const Target& target, Request* request = nullptr);
  absl::Status Accumulate(const Origin& origin, const Target& target, Op op,
                          Request* request = nullptr);
  // With Op::kNoOp, `origin` is ignored.
  absl::Status GetAccumulate(const Origin& origin, const Result& result, const Target& target,
                             Op op, Request* request = nullptr);

  // Faster forms for contiguous bytes and elements. Some are inline on mapped memory.
  absl::Status PutBytes(const void* origin, size_t size, int rank, int64_t displacement) {
    if (std::byte* const to = Reach(rank, displacement, size); to && origin) [[likely]] {
      transport::CopyBytes(to, origin, size);
      return absl::OkStatus();
    }
    return PutBytesSlowly(origin, size, rank, displacement);
  }
  absl::Status GetBytes(void* result, size_t size, int rank, int64_t displacement) {
    if (const std::byte* const from = Reach(rank, displacement, size); from && result) [[likely]] {
      transport::CopyBytes(result, from, size);
      return absl::OkStatus();
    }
    return GetBytesSlowly(result, size, rank, displacement);
  }
  absl::Status AccumulateOne(const void* origin, ElementType type, int rank, int64_t displacement,
                             Op op) {
    const bool done = origin != nullptr && op != Op::kNoOp && IsLegal(op, type) &&
                      TryUpdate({op, type}, origin, nullptr, rank, displacement);
    return done ? absl::OkStatus() : AccumulateElements(origin, 1, type, rank, displacement, op);
  }
  absl::Status FetchAndOp(const void* origin, void* result, ElementType type, int rank,
                          int64_t displacement, Op op) {
    const bool done = (origin != nullptr || op == Op::kNoOp) && result != nullptr &&
                      IsLegal(op, type) &&
                      TryUpdate({op, type}, origin, result, rank, displacement);
    return done ? absl::OkStatus() : FetchAndOpSlowly(origin, result, type, rank, displacement, op);
  }
  absl::Status AccumulateElements(const void* origin, size_t count, ElementType type, int rank,
                                  int64_t displacement, Op op);
  absl::Status GetAccumulateElements(const void* origin, void* result, size_t count,
                                     ElementType type, int rank, int64_t displacement, Op op);
  absl::Status CompareAndSwap(const void* origin, const void* compare, void* result,
                              ElementType type, int rank, int64_t displacement);

  // Notified access, in passive epochs: the operation, and then one is added to the target's
  // `counter`. By the time that shows there, this operation and all that this process issued to
  // that target before it have taken effect. No flush is needed for that.
  absl::Status PutNotify(const Origin& origin, const Target& target, int counter,
                         Request* request = nullptr);
  absl::Status GetNotify(const Result& result, const Target& target, int counter,
                         Request* request = nullptr);
  absl::Status AccumulateNotify(const Origin& origin, const Target& target, Op op, int counter,
                                Request* request = nullptr);
  absl::Status GetAccumulateNotify(const Origin& origin, const Result& result, const Target& target,
                                   Op op, int counter, Request* request = nullptr);
  absl::Status PutBytesNotify(const void* origin, size_t size, int rank, int64_t displacement,
                              int counter);
  // The notification alone.
  absl::Status Notify(int rank, int counter);
  // The same for any operation on `target` that `issue` makes. If that fails, nothing is added.
  absl::Status Notified(const char* call, const Target& target, int counter,
                        absl::FunctionRef<absl::Status()> issue);

  // This rank's counters, in any epoch or none. They start at zero, and only a reset lowers one.
  absl::StatusOr<uint64_t> ReadCounter(int counter);
  absl::StatusOr<bool> TestCounter(int counter, uint64_t at_least);
  absl::Status WaitCounter(int counter, uint64_t at_least);
  // Returns what it held, so that no notification is lost.
  absl::StatusOr<uint64_t> ResetCounter(int counter);

  // Sleeps until `holds` accepts a copy of the aligned cell of 1, 2, 4 or 8 bytes in this rank's
  // part. `holds` must not call osc.
  absl::Status WaitUntil(int64_t displacement, size_t size,
                         absl::FunctionRef<bool(const void* value)> holds);

  absl::Status Fence(Assertions assertions = 0);

  // Ranks are the window's, in any order. Start returns when all its targets have posted.
  absl::Status Post(std::span<const int> origins, Assertions assertions = 0);
  absl::Status Post(const Group& origins, Assertions assertions = 0);
  absl::Status Start(std::span<const int> targets, Assertions assertions = 0);
  absl::Status Start(const Group& targets, Assertions assertions = 0);
  absl::Status Complete();
  absl::Status Wait();
  absl::StatusOr<bool> Test();

  [[gnu::always_inline]] absl::Status Lock(LockType type, int rank, Assertions assertions = 0) {
    const bool done = assertions == 0 && type <= LockType::kExclusive && state_->HasRank(rank) &&
                      state_->synchronizer.TryLock(rank, type);
    return done ? absl::OkStatus() : LockSlowly(type, rank, assertions);
  }
  [[gnu::always_inline]] absl::Status Unlock(int rank) {
    const bool done = state_->HasRank(rank) && state_->synchronizer.TryUnlock(rank);
    return done ? absl::OkStatus() : UnlockSlowly(rank);
  }
  absl::Status LockAll(Assertions assertions = 0);
  absl::Status UnlockAll();

  absl::Status Flush(int rank) { return FlushOne("Flush", rank, Completion::kRemote); }
  absl::Status FlushLocal(int rank) { return FlushOne("FlushLocal", rank, Completion::kLocal); }
  absl::Status FlushAll() { return FlushEvery("FlushAll", Completion::kRemote); }
  absl::Status FlushLocalAll() { return FlushEvery("FlushLocalAll", Completion::kLocal); }
  // As Flush and FlushAll, but for the calling thread's operations. A window tells threads apart
  // from its first such call on; all that came before that counts as every thread's.
  absl::Status FlushThread(int rank);
  absl::Status FlushThreadAll();
  // A memory fence, legal in any epoch or none.
  absl::Status Sync();
  // Whether a passive epoch is open on `rank`, and operations on it are complete when they return.
  bool CompletesAtOnce(int rank) const {
    return state_->HasRank(rank) && state_->lane(rank).quiet &&
           state_->synchronizer.IsPassive(rank);
  }

  // For the typed layer.
  internal::WindowState& state() const { return *state_; }
  static absl::StatusOr<UntypedWindow> Make(const Group& group,
                                            const internal::WindowState::Recipe& recipe,
                                            const Hints& hints);

 private:
  using Completion = transport::Port::Completion;
  class Operation;

  explicit UntypedWindow(std::shared_ptr<internal::WindowState> state) : state_(std::move(state)) {}

  // Where the bytes are, if they are mapped, in range and open to access.
  std::byte* Reach(int rank, int64_t displacement, size_t size) const {
    if (!state_->HasRank(rank)) return nullptr;
    const internal::Lane& lane = state_->lane(rank);
    const uint64_t offset = static_cast<uint64_t>(displacement) * lane.disp_unit;
    const bool reached = static_cast<uint64_t>(displacement) < lane.cells &&
                         size <= lane.bytes - offset && state_->synchronizer.MayAccess(rank);
    return reached ? lane.base + offset : nullptr;
  }
  [[gnu::always_inline]] bool TryUpdate(const accumulate::Update& update, const void* origin,
                                        void* result, int rank, int64_t displacement) const {
    const std::byte* const at = Reach(rank, displacement, SizeOf(update.type));
    if (at == nullptr) return false;
    const internal::Lane& lane = state_->lane(rank);
    return lane.TryUpdate(update, static_cast<uint64_t>(at - lane.base), origin, result);
  }
  absl::Status FlushOne(const char* call, int rank, Completion completion) {
    if (state_->HasRank(rank) && state_->lane(rank).quiet && state_->synchronizer.IsPassive(rank))
        [[likely]] {
      transport::FullFence();
      return absl::OkStatus();
    }
    return FlushSlowly(call, rank, completion);
  }
  absl::Status FlushEvery(const char* call, Completion completion);

  bool TryRun(transport::Record record, const void* origin, void* result, size_t size, int rank,
              int64_t displacement, Request* request);
  bool TryQueue(transport::Record record, const void* origin, void* result, size_t size, int rank,
                int64_t displacement, Request* request);
  bool MayUpdateHere(const Target& target, transport::Access& access) const;
  absl::Status PutBytesSlowly(const void* origin, size_t size, int rank, int64_t displacement);
  absl::Status GetBytesSlowly(void* result, size_t size, int rank, int64_t displacement);
  template <bool kFetches>
  absl::Status UpdateElements(const char* call, const void* origin, void* result, size_t count,
                              const accumulate::Update& update, int rank, int64_t displacement);
  absl::Status FetchAndOpSlowly(const void* origin, void* result, ElementType type, int rank,
                                int64_t displacement, Op op);
  absl::Status LockSlowly(LockType type, int rank, Assertions assertions);
  absl::Status UnlockSlowly(int rank);
  // For a rank that is not the window's.
  absl::Status OnNoRank(const char* call, int rank) const;
  absl::StatusOr<uint64_t> UseCounter(const char* name, int counter, uint64_t at_least, bool reset);
  absl::Status FlushSlowly(const char* call, int rank, Completion completion);

  std::shared_ptr<internal::WindowState> state_;
};

}  // namespace osc
