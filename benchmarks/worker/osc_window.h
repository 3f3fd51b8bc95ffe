// osc's untyped and typed interfaces, in the shape that mpi_window.h gives. Errors are fatal.
//
//   return MakeMeasurement<Typed>(world, spec);
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "benchmarks/worker/spec.h"
#include "benchmarks/worker/transfer_data.h"
#include "osc/osc.h"

namespace osc::bench {

[[noreturn, gnu::cold]] void DieOf(const absl::Status& status);

[[gnu::always_inline]] inline void Must(const absl::Status& status) {
  if (!status.ok()) DieOf(status);
}

template <typename T>
T Must(absl::StatusOr<T> result) {
  Must(result.status());
  return *std::move(result);
}

Op OpOf(Reduction reduction);

struct OscWorld : osc::World {
  void Barrier() const { Must(World::Barrier()); }
  int64_t FromTarget(int64_t word) const { return Must(AllGather(word))[kTarget]; }
  // osc needs no help from a target that computes.
  void Poll() const {}
};

struct OscLayout {
  OscLayout(const Spec& spec, const Geometry& geometry);

  Layout there;
  Layout here;
  int64_t count;
};

// The memory of a window that does not allocate its own.
class OwnMemory {
 public:
  OwnMemory(Memory memory, size_t size);
  OwnMemory(const OwnMemory&) = delete;
  ~OwnMemory();

  void* data() const { return data_; }

 private:
  const Memory memory_;
  void* data_ = nullptr;
};

// What both interfaces do through the untyped window.
class WindowBase {
 public:
  using World = OscWorld;
  using Layout = OscLayout;

  std::byte* local() const { return static_cast<std::byte*>(base_); }
  std::byte* Synchronized() const {
    Must(untyped_->Sync());
    return local();
  }
  int64_t Displacement(int64_t index) const { return first_ + index * scale_; }
  void Attach(void* base, int64_t size) { Must(untyped_->Attach(base, size)); }
  void Detach(void* base) { Must(untyped_->Detach(base)); }

 protected:
  static constexpr std::array<int, 1> kOrigins = {kOrigin};
  static constexpr std::array<int, 1> kTargets = {kTarget};

  WindowBase(Memory memory, Type type, int64_t count)
      : unit_(static_cast<int64_t>(SizeOf(type))),
        size_(count * unit_),
        own_(memory, static_cast<size_t>(size_)) {}
  void Adopt(const OscWorld& world, UntypedWindow& window);

  const int64_t unit_;
  const int64_t size_;
  const OwnMemory own_;
  std::vector<osc::Request> requests_;

 private:
  UntypedWindow* untyped_ = nullptr;
  void* base_ = nullptr;
  int64_t first_ = 0;
  int64_t scale_ = 1;
};

inline void WaitAll(std::vector<Request>& requests) {
  Must(Request::WaitAll(requests));
  requests.clear();
}

struct UntypedAccess {
  void PutOne(int64_t at, const void* from) { Must(window.PutBytes(from, size, kTarget, at)); }
  void GetOne(int64_t at, void* into) { Must(window.GetBytes(into, size, kTarget, at)); }
  void AddOne(int64_t at, const void* from) {
    Must(window.AccumulateOne(from, type, kTarget, at, Op::kSum));
  }
  void FetchAndAdd(int64_t at, const void* from, void* into) {
    Must(window.FetchAndOp(from, into, type, kTarget, at, Op::kSum));
  }
  void CompareAndSwap(int64_t at, const int64_t& expected, const int64_t& desired, int64_t& old) {
    Must(window.CompareAndSwap(&desired, &expected, &old, type, kTarget, at));
  }
  void Move(Call call, Reduction op, int64_t at, int count, const void* from, void* into);
  void Move(Call call, Reduction op, int64_t at, const OscLayout& layout, const void* from,
            void* into);
  void Request(Call call, Reduction op, int64_t at, int count, const void* from, void* into);

  void Flush() { Must(window.Flush(kTarget)); }
  void Complete(Sync sync);
  void Fence() { Must(window.Fence()); }

  UntypedWindow& window;
  ElementType type;
  size_t size;
  const Layout& element;
  std::vector<osc::Request>& requests;
};

class Untyped : public WindowBase {
 public:
  Untyped(const OscWorld& world, Memory memory, Type type, int64_t count);
  ~Untyped() { Must(window_.Free()); }

  void LockAll(auto body) {
    Must(window_.LockAll());
    body(access_);
    Must(window_.UnlockAll());
  }
  void Lock(bool exclusive, auto body) {
    Must(window_.Lock(exclusive ? LockType::kExclusive : LockType::kShared, kTarget));
    body(access_);
    Must(window_.Unlock(kTarget));
  }
  void Fences(auto body) {
    Must(window_.Fence(kNoPrecede));
    body(access_);
    Must(window_.Fence(kNoSucceed));
  }
  void Start(auto body) {
    Must(window_.Start(kTargets));
    body(access_);
    Must(window_.Complete());
  }
  void PostAndWait() {
    Must(window_.Post(kOrigins));
    Must(window_.Wait());
  }
  UntypedWindow& window() { return window_; }

 private:
  UntypedWindow window_;
  const osc::Layout element_;
  UntypedAccess access_;
};

// The typed interface is measured on 64-bit integers.
using Word = int64_t;

void MoveWords(Transfers<Word>& epoch, Call call, Reduction op, size_t at,
               std::span<const Word> from, std::span<Word> into);
void MoveWords(Transfers<Word>& epoch, Call call, Reduction op, size_t at, const OscLayout& layout,
               const Word* from, Word* into);
Request RequestWords(LockEpoch<Word>& epoch, Call call, Reduction op, size_t at,
                     std::span<const Word> from, std::span<Word> into);

template <typename Epoch>
struct TypedAccess {
  static size_t Index(int64_t at) { return static_cast<size_t>(at); }
  static const Word* In(const void* from) { return static_cast<const Word*>(from); }
  static Word* Out(void* into) { return static_cast<Word*>(into); }

  void PutOne(int64_t at, const void* from) { epoch.Put(kTarget, Index(at), *In(from)); }
  void GetOne(int64_t at, void* into) { epoch.Get(kTarget, Index(at), *Out(into)); }
  void AddOne(int64_t at, const void* from) {
    epoch.Accumulate(kTarget, Index(at), *In(from), kSum);
  }
  void FetchAndAdd(int64_t at, const void* from, void* into) {
    epoch.FetchAndOp(kTarget, Index(at), *In(from), *Out(into), kSum);
  }
  void CompareAndSwap(int64_t at, Word expected, Word desired, Word& old) {
    epoch.CompareAndSwap(kTarget, Index(at), expected, desired, old);
  }
  void Move(Call call, Reduction op, int64_t at, int count, const void* from, void* into) {
    MoveWords(epoch, call, op, Index(at), {In(from), Index(count)}, {Out(into), Index(count)});
  }
  void Move(Call call, Reduction op, int64_t at, const OscLayout& layout, const void* from,
            void* into) {
    MoveWords(epoch, call, op, Index(at), layout, In(from), Out(into));
  }
  void Request(Call call, Reduction op, int64_t at, int count, const void* from, void* into) {
    requests.push_back(RequestWords(epoch, call, op, Index(at), {In(from), Index(count)},
                                    {Out(into), Index(count)}));
  }

  void Flush() { Must(epoch.Flush(kTarget)); }
  void Complete(Sync sync) {
    if (sync == Sync::kFlush) return Flush();
    if (sync == Sync::kRequest) return WaitAll(requests);
    Must(sync == Sync::kFlushLocal ? epoch.FlushLocal(kTarget) : epoch.FlushAll());
  }
  void Fence() { Must(epoch.Fence()); }

  Epoch& epoch;
  std::vector<osc::Request>& requests;
};

class Typed : public WindowBase {
 public:
  Typed(const OscWorld& world, Memory memory, Type type, int64_t count);
  ~Typed() { Must(std::move(window_).Free()); }

  void LockAll(auto body) { Within(window_.LockAll(), body); }
  void Lock(bool exclusive, auto body) {
    Within(window_.Lock(exclusive ? LockType::kExclusive : LockType::kShared, kTarget), body);
  }
  void Fences(auto body) { Within(window_.Fence(kNoPrecede), body); }
  void Start(auto body) { Within(window_.Start(kTargets), body); }
  void PostAndWait() { Must(Must(window_.Post(kOrigins)).Close()); }

 private:
  template <typename Epoch>
  [[gnu::always_inline]] void Within(absl::StatusOr<Epoch>&& epoch, auto body) {
    Must(epoch.status());
    TypedAccess<Epoch> access = {*epoch, requests_};
    body(access);
    Must(std::move(*epoch).Close());
  }

  Window<Word> window_;
};

}  // namespace osc::bench
