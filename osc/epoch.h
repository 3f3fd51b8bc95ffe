// Epochs of a Window<T>. Only an epoch can transfer, and closing it completes its transfers.
//
//   OSC_ASSIGN_OR_RETURN(auto epoch, window.LockAll());
//   epoch.Put(right, /*index=*/0, 3.14);
//   epoch.Accumulate(right, /*index=*/8, std::span(row), osc::kSum);
//   OSC_RETURN_IF_ERROR(std::move(epoch).Close());  // reports the first refused transfer too
//
// Buffers passed as spans or references are the library's until a flush or the close; single values
// are copied. Threads may share an epoch. It must not outlive its window.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <span>

#include "absl/status/statusor.h"
#include "accumulate/element_of.h"
#include "osc/epoch_base.h"
#include "osc/untyped_window.h"

namespace osc {

// An operator known at compile time, so that using it on the wrong type does not compile.
template <Op kOp>
struct Operator {};

inline constexpr Operator<Op::kSum> kSum;
inline constexpr Operator<Op::kProduct> kProduct;
inline constexpr Operator<Op::kMin> kMin;
inline constexpr Operator<Op::kMax> kMax;
inline constexpr Operator<Op::kLogicalAnd> kLogicalAnd;
inline constexpr Operator<Op::kLogicalOr> kLogicalOr;
inline constexpr Operator<Op::kLogicalXor> kLogicalXor;
inline constexpr Operator<Op::kBitAnd> kBitAnd;
inline constexpr Operator<Op::kBitOr> kBitOr;
inline constexpr Operator<Op::kBitXor> kBitXor;
inline constexpr Operator<Op::kMinLoc> kMinLoc;
inline constexpr Operator<Op::kMaxLoc> kMaxLoc;
inline constexpr Operator<Op::kReplace> kReplace;
inline constexpr Operator<Op::kNoOp> kNoOp;

template <typename T, Op kOp>
concept Fetchable = Element<T> && IsLegal(kOp, kElementTypeOf<T>);
template <typename T, Op kOp>
concept Accumulable = Fetchable<T, kOp> && kOp != Op::kNoOp;
template <typename T>
concept Swappable = Element<T> && CanCompareAndSwap(kElementTypeOf<T>);

// Local elements that a layout picks out, starting at `data`.
template <typename T>
struct Laid {
  T* data;
  const Layout& layout;
  int64_t count = 1;
};

// Indices count elements from the start of the target's memory. In a dynamic window they come from
// Window<T>::Attach.
template <typename T>
class Transfers : public internal::EpochBase {
 public:
  using EpochBase::EpochBase;

  void Put(int rank, size_t index, T value) {
    if (T* const cell = Reach(rank, index)) [[likely]] {
      *cell = value;
    } else {
      const auto put = [rank](UntypedWindow& window, size_t at, const T& copy) {
        return Release(window, rank, copy,
                       window.PutBytes(&copy, sizeof copy, rank, Displacement(at)));
      };
      DeferOutOfLine(rank, put, index, value);
    }
  }
  void Put(int rank, size_t index, std::span<const T> values) {
    Defer(rank, [=](UntypedWindow& window) {
      return window.PutBytes(values.data(), values.size_bytes(), rank, Displacement(index));
    });
  }
  void Put(int rank, size_t index, const Layout& there, const Laid<const T>& here) {
    Defer(rank,
          [&](UntypedWindow& window) { return window.Put(From(here), At(rank, index, there)); });
  }

  void Get(int rank, size_t index, T& value) {
    if (const T* const cell = Reach(rank, index)) [[likely]] {
      value = *cell;
    } else {
      const auto get = [rank](UntypedWindow& window, size_t at, T* into) {
        return window.GetBytes(into, sizeof(T), rank, Displacement(at));
      };
      DeferOutOfLine(rank, get, index, &value);
    }
  }
  void Get(int rank, size_t index, std::span<T> values) {
    Defer(rank, [=](UntypedWindow& window) {
      return window.GetBytes(values.data(), values.size_bytes(), rank, Displacement(index));
    });
  }
  void Get(int rank, size_t index, const Layout& there, const Laid<T>& here) {
    Defer(rank,
          [&](UntypedWindow& window) { return window.Get(Into(here), At(rank, index, there)); });
  }

  template <Op kOp>
    requires Accumulable<T, kOp>
  void Accumulate(int rank, size_t index, T value, Operator<kOp> /*op*/) {
    if (TryUpdate<kOp>(rank, index, value, nullptr)) [[likely]]
      return;
    const auto update = [rank](UntypedWindow& window, size_t at, const T& copy) {
      return Release(window, rank, copy,
                     window.AccumulateOne(&copy, kElementTypeOf<T>, rank, Displacement(at), kOp));
    };
    DeferOutOfLine(rank, update, index, value);
  }
  template <Op kOp>
    requires Accumulable<T, kOp>
  void Accumulate(int rank, size_t index, std::span<const T> values, Operator<kOp> /*op*/) {
    Defer(rank, [=](UntypedWindow& window) {
      return window.AccumulateElements(values.data(), values.size(), kElementTypeOf<T>, rank,
                                       Displacement(index), kOp);
    });
  }
  template <Op kOp>
    requires Accumulable<T, kOp>
  void Accumulate(int rank, size_t index, const Layout& there, const Laid<const T>& here,
                  Operator<kOp> /*op*/) {
    Defer(rank, [&](UntypedWindow& window) {
      return window.Accumulate(From(here), At(rank, index, there), kOp);
    });
  }

  // `old` gets what the target held. With kNoOp, `values` is ignored.
  template <Op kOp>
    requires Fetchable<T, kOp>
  void GetAccumulate(int rank, size_t index, std::span<const T> values, std::span<T> old,
                     Operator<kOp> /*op*/) {
    if (kOp != Op::kNoOp && values.size() != old.size()) [[unlikely]] {
      return Defer(rank, GetAccumulateCall(rank, index, values, old, kOp, nullptr));
    }
    Defer(rank, [=](UntypedWindow& window) {
      return window.GetAccumulateElements(values.data(), old.data(), old.size(), kElementTypeOf<T>,
                                          rank, Displacement(index), kOp);
    });
  }
  template <Op kOp>
    requires Fetchable<T, kOp>
  void GetAccumulate(int rank, size_t index, const Layout& there, const Laid<const T>& here,
                     const Laid<T>& old, Operator<kOp> /*op*/) {
    Defer(rank, [&](UntypedWindow& window) {
      return window.GetAccumulate(From(here), Into(old), At(rank, index, there), kOp);
    });
  }
  template <Op kOp>
    requires Fetchable<T, kOp>
  void FetchAndOp(int rank, size_t index, T value, T& old, Operator<kOp> /*op*/) {
    if (TryUpdate<kOp>(rank, index, value, &old)) [[likely]]
      return;
    const auto fetch = [rank](UntypedWindow& window, size_t at, const T& copy, T* into) {
      return Release(
          window, rank, copy,
          window.FetchAndOp(&copy, into, kElementTypeOf<T>, rank, Displacement(at), kOp));
    };
    DeferOutOfLine(rank, fetch, index, value, &old);
  }
  void CompareAndSwap(int rank, size_t index, T expected, T desired, T& old)
    requires Swappable<T>
  {
    if (TryUpdate<Op::kReplace>(rank, index, desired, &old, &expected)) [[likely]]
      return;
    const auto swap = [rank](UntypedWindow& window, size_t at, T compare, T copy, T* into) {
      return Release(
          window, rank, copy,
          window.CompareAndSwap(&copy, &compare, into, kElementTypeOf<T>, rank, Displacement(at)));
    };
    DeferOutOfLine(rank, swap, index, expected, desired, &old);
  }

 protected:
  // After an operation that was given a value, whose `copy` is about to go out of scope.
  [[gnu::always_inline]] static absl::Status Release(UntypedWindow& window, int rank, const T& copy,
                                                     absl::Status status) {
    window.state().tools.NoteCopy(rank, &copy);
    if (sizeof copy <= transport::kAlwaysCopied || !status.ok()) return status;
    return window.state().AwaitDirectSources(rank);
  }
  // An index past 2^63 is out of range, not negative.
  static int64_t Displacement(size_t index) {
    return static_cast<int64_t>(std::min<size_t>(index, INT64_MAX));
  }
  static Origin From(const Laid<const T>& here) { return {here.data, here.count, here.layout}; }
  static Result Into(const Laid<T>& here) { return {here.data, here.count, here.layout}; }
  static Target At(int rank, size_t index, const Layout& layout, size_t count = 1) {
    return {rank, Displacement(index), static_cast<int64_t>(count), layout};
  }
  static auto AccumulateCall(int rank, size_t index, std::span<const T> values, Op op,
                             Request* request) {
    return [=](UntypedWindow& window) {
      const Layout element = Layout::Of<T>();
      return window.Accumulate({values.data(), std::ssize(values), element},
                               At(rank, index, element, values.size()), op, request);
    };
  }
  static auto GetAccumulateCall(int rank, size_t index, std::span<const T> values, std::span<T> old,
                                Op op, Request* request) {
    return [=](UntypedWindow& window) {
      const Layout element = Layout::Of<T>();
      return window.GetAccumulate({values.data(), std::ssize(values), element},
                                  {old.data(), std::ssize(old), element},
                                  At(rank, index, element, old.size()), op, request);
    };
  }

 private:
  T* Reach(int rank, size_t index) const {
    const internal::Lane* const lane = LaneOf(rank);
    if (lane == nullptr || index >= lane->cells) return nullptr;
    T* const cell = reinterpret_cast<T*>(lane->base) + index;
    if (cell == nullptr) __builtin_unreachable();
    return cell;
  }
  template <Op kOp>
  bool TryUpdate(int rank, size_t index, T value, T* old, const T* expected = nullptr) const {
    const internal::Lane* const lane = LaneOf(rank);
    return lane != nullptr && index < lane->cells &&
           lane->TryUpdate({kOp, kElementTypeOf<T>, reinterpret_cast<const std::byte*>(expected)},
                           index * sizeof(T), &value, old);
  }
};

// From Window<T>::Fence. Collective to continue and to close.
template <typename T>
class [[nodiscard]] FenceEpoch : public Transfers<T> {
 public:
  using Transfers<T>::Transfers;

  // Completes all ranks' transfers, and goes on with a new epoch.
  absl::Status Fence(Assertions assertions = 0) {
    return this->Report(this->Try(kProcNull, [=](UntypedWindow& window) {
      absl::Status status = window.Fence(assertions & ~kNoSucceed);
      status.Update(window.state().synchronizer.BeginAccess(kProcNull));
      return status;
    }));
  }
  absl::Status Close(Assertions assertions = 0) && {
    return this->Finish(
        [=](UntypedWindow& window) { return window.Fence(assertions | kNoSucceed); });
  }
};

// From Window<T>::Start.
template <typename T>
class [[nodiscard]] AccessEpoch : public Transfers<T> {
 public:
  using Transfers<T>::Transfers;

  absl::Status Close() && {
    return this->Finish([](UntypedWindow& window) { return window.Complete(); });
  }
};

// From Window<T>::Post.
class [[nodiscard]] ExposureEpoch : public internal::EpochBase {
 public:
  using EpochBase::EpochBase;

  // Waits until all origins have closed their epochs.
  absl::Status Close() && {
    return Finish([](UntypedWindow& window) { return window.Wait(); });
  }
  // Closes the epoch if that needs no waiting, and returns whether it did.
  absl::StatusOr<bool> TryClose();
};

// From Window<T>::Lock or LockAll.
template <typename T>
class [[nodiscard]] LockEpoch : public Transfers<T> {
 public:
  using Transfers<T>::Transfers;

  // These report the first transfer that was refused since the last report.
  absl::Status Flush(int rank) {
    if (const internal::Lane* lane = this->LaneOf(rank); lane != nullptr && lane->quiet)
        [[likely]] {
      transport::FullFence();
      return this->Report(absl::OkStatus());
    }
    return Call(rank, [=](UntypedWindow& window) { return window.Flush(rank); });
  }
  absl::Status FlushLocal(int rank) {
    if (const internal::Lane* lane = this->LaneOf(rank); lane != nullptr && lane->quiet) {
      return Flush(rank);
    }
    return Call(rank, [=](UntypedWindow& window) { return window.FlushLocal(rank); });
  }
  absl::Status FlushAll() {
    return Call(kProcNull, [](UntypedWindow& window) { return window.FlushAll(); });
  }
  absl::Status FlushLocalAll() {
    return Call(kProcNull, [](UntypedWindow& window) { return window.FlushLocalAll(); });
  }
  absl::Status FlushThread(int rank) {
    return Call(rank, [=](UntypedWindow& window) { return window.FlushThread(rank); });
  }
  absl::Status FlushThreadAll() {
    return Call(kProcNull, [](UntypedWindow& window) { return window.FlushThreadAll(); });
  }
  absl::Status Sync() {
    return Call(kProcNull, [](UntypedWindow& window) { return window.Sync(); });
  }

  absl::StatusOr<Request> RequestPut(int rank, size_t index, std::span<const T> values) {
    const Layout bytes = Layout::Bytes(values.size_bytes());
    return RequestPut(rank, index, bytes, {values.data(), bytes});
  }
  absl::StatusOr<Request> RequestPut(int rank, size_t index, const Layout& there,
                                     const Laid<const T>& here) {
    Request request;
    OSC_RETURN_IF_ERROR(this->Try(rank, [&](UntypedWindow& window) {
      return window.Put(this->From(here), this->At(rank, index, there), &request);
    }));
    return request;
  }
  absl::StatusOr<Request> RequestGet(int rank, size_t index, std::span<T> values) {
    const Layout bytes = Layout::Bytes(values.size_bytes());
    return RequestGet(rank, index, bytes, {values.data(), bytes});
  }
  absl::StatusOr<Request> RequestGet(int rank, size_t index, const Layout& there,
                                     const Laid<T>& here) {
    Request request;
    OSC_RETURN_IF_ERROR(this->Try(rank, [&](UntypedWindow& window) {
      return window.Get(this->Into(here), this->At(rank, index, there), &request);
    }));
    return request;
  }
  template <Op kOp>
    requires Accumulable<T, kOp>
  absl::StatusOr<Request> RequestAccumulate(int rank, size_t index, std::span<const T> values,
                                            Operator<kOp> /*op*/) {
    Request request;
    OSC_RETURN_IF_ERROR(this->Try(rank, this->AccumulateCall(rank, index, values, kOp, &request)));
    return request;
  }
  template <Op kOp>
    requires Fetchable<T, kOp>
  absl::StatusOr<Request> RequestGetAccumulate(int rank, size_t index, std::span<const T> values,
                                               std::span<T> old, Operator<kOp> /*op*/) {
    Request request;
    OSC_RETURN_IF_ERROR(
        this->Try(rank, this->GetAccumulateCall(rank, index, values, old, kOp, &request)));
    return request;
  }

  // These add one to the target's counter, behind their data and that of all earlier transfers.
  void Notify(int rank, int counter) {
    this->Defer(rank, [=](UntypedWindow& window) { return window.Notify(rank, counter); });
  }
  void PutNotify(int rank, size_t index, T value, int counter) {
    this->Defer(rank, [=](UntypedWindow& window) {
      const int64_t at = Base::Displacement(index);
      return Base::Release(window, rank, value,
                           window.PutBytesNotify(&value, sizeof value, rank, at, counter));
    });
  }
  void PutNotify(int rank, size_t index, std::span<const T> values, int counter) {
    this->Defer(rank, [=](UntypedWindow& window) {
      return window.PutBytesNotify(values.data(), values.size_bytes(), rank,
                                   Base::Displacement(index), counter);
    });
  }
  void GetNotify(int rank, size_t index, std::span<T> values, int counter) {
    Notified("GetNotify", rank, index, values.size(), counter, [=](UntypedWindow& window) {
      return window.GetBytes(values.data(), values.size_bytes(), rank, Base::Displacement(index));
    });
  }
  template <Op kOp>
    requires Accumulable<T, kOp>
  void AccumulateNotify(int rank, size_t index, std::span<const T> values, Operator<kOp> /*op*/,
                        int counter) {
    Notified("AccumulateNotify", rank, index, values.size(), counter,
             this->AccumulateCall(rank, index, values, kOp, nullptr));
  }
  template <Op kOp>
    requires Fetchable<T, kOp>
  void GetAccumulateNotify(int rank, size_t index, std::span<const T> values, std::span<T> old,
                           Operator<kOp> /*op*/, int counter) {
    Notified("GetAccumulateNotify", rank, index, old.size(), counter,
             this->GetAccumulateCall(rank, index, values, old, kOp, nullptr));
  }

  [[gnu::always_inline]] absl::Status Close() && { return this->Unlock(); }

 private:
  using Base = Transfers<T>;

  template <typename Issue>
  void Notified(const char* call, int rank, size_t index, size_t count, int counter, Issue issue) {
    this->Defer(rank, [&](UntypedWindow& window) {
      return window.Notified(call, this->At(rank, index, Layout::Bytes(sizeof(T)), count), counter,
                             [&] { return issue(window); });
    });
  }
  template <typename Function>
  [[gnu::noinline]] absl::Status Call(int rank, Function call) {
    return this->Report(this->Try(rank, call));
  }
};

}  // namespace osc
