// A window of elements of type T: a thin inline layer on UntypedWindow.
//
//   OSC_ASSIGN_OR_RETURN(auto window, osc::Window<double>::Allocate(world, 1024));
//   OSC_ASSIGN_OR_RETURN(auto epoch, window.Fence());
//   epoch.Put(right, /*index=*/0, 3.14);
//   OSC_RETURN_IF_ERROR(std::move(epoch).Close());
//   return std::move(window).Free();  // collective, so never in a destructor
#pragma once

#include <array>
#include <bit>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <memory>
#include <span>
#include <type_traits>
#include <utility>

#include "absl/status/statusor.h"
#include "osc/epoch.h"
#include "osc/untyped_window.h"

namespace osc {

namespace internal {
// Older releases of Abseil may have a tag of their own, and newer ones deprecate its name.
#if defined(ABSL_LTS_RELEASE_VERSION) && ABSL_LTS_RELEASE_VERSION < 20250512
using absl::in_place;
#else
using std::in_place;
#endif
}  // namespace internal

// The size limit lets a value be passed by copy and sent from the stack.
template <typename T>
concept Transferable = std::is_trivially_copyable_v<T> && sizeof(T) < transport::kPieceSize;

template <Transferable T>
class Window {
 public:
  // All four are collective, and the counts may differ by rank. Allocated memory is not zeroed.
  static absl::StatusOr<Window> Allocate(const Group& group, size_t count,
                                         const Hints& hints = {}) {
    return Make(group, "Allocate", Flavor::kAllocate, nullptr, count, hints);
  }
  static absl::StatusOr<Window> AllocateShared(const Group& group, size_t count,
                                               const Hints& hints = {}) {
    return Make(group, "AllocateShared", Flavor::kShared, nullptr, count, hints);
  }
  static absl::StatusOr<Window> Create(const Group& group, std::span<T> memory,
                                       const Hints& hints = {}) {
    return Make(group, "Create", Flavor::kCreate, memory.data(), memory.size(), hints);
  }
  static absl::StatusOr<Window> CreateDynamic(const Group& group, const Hints& hints = {}) {
    return Make(group, "CreateDynamic", Flavor::kDynamic, nullptr, 0, hints);
  }

  // Collective. Also reports an error that an abandoned epoch left.
  absl::Status Free() && { return window_->Free(); }

  int rank() const { return window_->rank(); }
  int size() const { return window_->size(); }
  std::span<T> local() const { return Elements(window_->local()); }
  // The rank's elements if this process can load and store them, else none.
  absl::StatusOr<std::span<T>> SharedQuery(int rank) const {
    OSC_ASSIGN_OR_RETURN(const Segment segment, window_->SharedQuery(rank));
    return Elements(segment);
  }
  Hints hints() const { return window_->hints(); }
  UntypedWindow& untyped() const { return *window_; }

  // For dynamic windows. As in MPI, their indices are addresses: this returns the first element's,
  // and element i is i * sizeof(T) further on.
  absl::StatusOr<size_t> Attach(std::span<T> memory) {
    OSC_RETURN_IF_ERROR(window_->Attach(memory.data(), static_cast<int64_t>(memory.size_bytes())));
    return reinterpret_cast<uintptr_t>(memory.data());
  }
  absl::Status Detach(std::span<T> memory) { return window_->Detach(memory.data()); }

  // The counters that LockEpoch's notifying calls raise at this rank. See UntypedWindow.
  absl::StatusOr<uint64_t> ReadCounter(int counter) { return window_->ReadCounter(counter); }
  absl::StatusOr<bool> TestCounter(int counter, uint64_t at_least) {
    return window_->TestCounter(counter, at_least);
  }
  absl::Status WaitCounter(int counter, uint64_t at_least) {
    return window_->WaitCounter(counter, at_least);
  }
  absl::StatusOr<uint64_t> ResetCounter(int counter) { return window_->ResetCounter(counter); }

  // Sleeps until `holds` accepts the value of this rank's element, and returns that value. `holds`
  // must not call osc.
  template <std::predicate<T> Condition>
  absl::StatusOr<T> WaitUntil(size_t index, Condition holds)
    requires(sizeof(T) <= 8 && std::has_single_bit(sizeof(T)))
  {
    std::array<std::byte, sizeof(T)> seen;
    OSC_RETURN_IF_ERROR(
        window_->WaitUntil(static_cast<int64_t>(index), sizeof(T), [&](const void* value) {
          std::memcpy(seen.data(), value, sizeof(T));
          return holds(std::bit_cast<T>(seen));
        }));
    return std::bit_cast<T>(seen);
  }

  // Collective.
  absl::StatusOr<FenceEpoch<T>> Fence(Assertions assertions = 0) {
    OSC_RETURN_IF_ERROR(window_->Fence(assertions & ~kNoSucceed));
    OSC_RETURN_IF_ERROR(state().synchronizer.BeginAccess(kProcNull));
    return FenceEpoch<T>(*window_, Kind::kFence, 0, size());
  }
  // `Ranks` is a Group, or a list of the window's ranks.
  template <typename Ranks>
  absl::StatusOr<ExposureEpoch> Post(const Ranks& origins, Assertions assertions = 0) {
    OSC_RETURN_IF_ERROR(window_->Post(origins, assertions));
    return ExposureEpoch(*window_, Kind::kExposure, 0, 0);
  }
  template <typename Ranks>
  absl::StatusOr<AccessEpoch<T>> Start(const Ranks& targets, Assertions assertions = 0) {
    OSC_RETURN_IF_ERROR(window_->Start(targets, assertions));
    return AccessEpoch<T>(*window_, Kind::kAccess, 0, size());
  }
  // These two first report an error that an abandoned epoch left.
  [[gnu::always_inline]] absl::StatusOr<LockEpoch<T>> Lock(LockType type, int rank,
                                                           Assertions assertions = 0) {
    OSC_RETURN_IF_ERROR(state().TakeLeftError());
    OSC_RETURN_IF_ERROR(window_->Lock(type, rank, assertions));
    return absl::StatusOr<LockEpoch<T>>(internal::in_place, *window_, Kind::kLock, rank,
                                        rank == kProcNull ? 0 : 1);
  }
  absl::StatusOr<LockEpoch<T>> LockAll(Assertions assertions = 0) {
    OSC_RETURN_IF_ERROR(state().TakeLeftError());
    OSC_RETURN_IF_ERROR(window_->LockAll(assertions));
    return LockEpoch<T>(*window_, Kind::kLockAll, 0, size());
  }

 private:
  using Kind = internal::EpochBase::Kind;

  explicit Window(UntypedWindow window)
      : window_(std::make_unique<UntypedWindow>(std::move(window))) {}

  static absl::StatusOr<Window> Make(const Group& group, const char* call, Flavor flavor, T* base,
                                     size_t count, const Hints& hints) {
    int64_t size = 0;
    if (__builtin_mul_overflow(count, sizeof(T), &size)) size = -1;
    OSC_ASSIGN_OR_RETURN(
        UntypedWindow window,
        UntypedWindow::Make(group, {call, flavor, base, size, sizeof(T), alignof(T)}, hints));
    return Window(std::move(window));
  }
  static std::span<T> Elements(const Segment& segment) {
    return {static_cast<T*>(segment.base), static_cast<size_t>(segment.size) / sizeof(T)};
  }
  internal::WindowState& state() const { return window_->state(); }

  // On the heap, so that open epochs survive a move of the window.
  std::unique_ptr<UntypedWindow> window_;
};

}  // namespace osc
