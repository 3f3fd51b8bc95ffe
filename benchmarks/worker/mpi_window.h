// Plain MPI, in the shape that the workloads expect of an interface. Errors are fatal, as is MPI's
// default. Every call goes to rank kTarget.
//
//   MpiWindow window(world, Memory::kAllocate, Type::kInt64, 1024);
//   window.LockAll([&](auto& access) { access.PutOne(window.Displacement(0), &word); });
#pragma once

#include <mpi.h>

#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <vector>

#include "benchmarks/worker/spec.h"
#include "benchmarks/worker/transfer_data.h"

namespace osc::bench {

inline MPI_Datatype MpiType(Type type) {
  const MPI_Datatype types[] = {MPI_UINT8_T, MPI_INT32_T, MPI_INT64_T,
                                MPI_FLOAT,   MPI_DOUBLE,  MPI_C_DOUBLE_COMPLEX};
  return types[static_cast<size_t>(type)];
}

inline MPI_Op MpiOp(Reduction reduction) {
  static const MPI_Op kOps[] = {MPI_SUM, MPI_MAX, MPI_BXOR, MPI_REPLACE, MPI_NO_OP};
  return kOps[static_cast<size_t>(reduction)];
}

class MpiWorld {
 public:
  MpiWorld() {
    MPI_Comm_rank(MPI_COMM_WORLD, &rank_);
    MPI_Comm_size(MPI_COMM_WORLD, &size_);
    MPI_Group all;
    MPI_Comm_group(MPI_COMM_WORLD, &all);
    MPI_Group_incl(all, 1, rank_ == kTarget ? &kOrigin : &kTarget, &partner_);
    MPI_Group_free(&all);
  }
  ~MpiWorld() { MPI_Group_free(&partner_); }

  int rank() const { return rank_; }
  int size() const { return size_; }
  MPI_Group partner() const { return partner_; }
  void Barrier() const { MPI_Barrier(MPI_COMM_WORLD); }
  int64_t FromTarget(int64_t word) const {
    MPI_Bcast(&word, 1, MPI_INT64_T, kTarget, MPI_COMM_WORLD);
    return word;
  }
  // Lets the library make progress.
  void Poll() const {
    int found = 0;
    MPI_Iprobe(MPI_ANY_SOURCE, 0, MPI_COMM_WORLD, &found, MPI_STATUS_IGNORE);
  }

 private:
  int rank_ = 0;
  int size_ = 0;
  MPI_Group partner_ = MPI_GROUP_NULL;
};

struct MpiLayout {
  MpiLayout(const Spec& spec, const Geometry& geometry) {
    const MPI_Datatype element = MpiType(spec.type);
    if (spec.layout == Scatter::kVector) {
      MPI_Type_vector(spec.blocks, spec.count, spec.stride, element, &there);
    } else if (spec.layout == Scatter::kFace) {
      const int side = spec.blocks + 2;
      const int sizes[] = {side, side, side};
      const int box[] = {spec.blocks, spec.blocks, spec.count};
      const int corner[] = {1, 1, 1};
      MPI_Type_create_subarray(3, sizes, box, corner, MPI_ORDER_C, element, &there);
    } else if (spec.layout == Scatter::kIndexed) {
      MPI_Type_create_indexed_block(spec.blocks, spec.count, geometry.starts.data(), element,
                                    &there);
    } else {
      MPI_Type_indexed(spec.blocks, geometry.lengths.data(), geometry.starts.data(), element,
                       &there);
    }
    MPI_Type_commit(&there);
    here = spec.alike ? there : element;
    count = spec.alike ? 1 : geometry.elements;
  }
  MpiLayout(const MpiLayout&) = delete;
  ~MpiLayout() { MPI_Type_free(&there); }

  MPI_Datatype there = MPI_DATATYPE_NULL;
  MPI_Datatype here;
  int count;
};

struct MpiAccess {
  void PutOne(int64_t at, const void* from) { MPI_Put(from, 1, type, kTarget, at, 1, type, win); }
  void GetOne(int64_t at, void* into) { MPI_Get(into, 1, type, kTarget, at, 1, type, win); }
  void AddOne(int64_t at, const void* from) {
    MPI_Accumulate(from, 1, type, kTarget, at, 1, type, MPI_SUM, win);
  }
  void FetchAndAdd(int64_t at, const void* from, void* into) {
    MPI_Fetch_and_op(from, into, type, kTarget, at, MPI_SUM, win);
  }
  void CompareAndSwap(int64_t at, const int64_t& expected, const int64_t& desired, int64_t& old) {
    MPI_Compare_and_swap(&desired, &expected, &old, type, kTarget, at, win);
  }
  void Move(Call call, Reduction op, int64_t at, int count, const void* from, void* into) {
    Move(call, op, at, count, type, count, type, from, into);
  }
  void Move(Call call, Reduction op, int64_t at, const MpiLayout& layout, const void* from,
            void* into) {
    Move(call, op, at, layout.count, layout.here, 1, layout.there, from, into);
  }
  void Request(Call call, Reduction op, int64_t at, int count, const void* from, void* into) {
    MPI_Request* const request = &requests->emplace_back();
    if (call == Call::kPut) {
      MPI_Rput(from, count, type, kTarget, at, count, type, win, request);
    } else if (call == Call::kGet) {
      MPI_Rget(into, count, type, kTarget, at, count, type, win, request);
    } else if (call == Call::kAccumulate) {
      MPI_Raccumulate(from, count, type, kTarget, at, count, type, MpiOp(op), win, request);
    } else {
      MPI_Rget_accumulate(from, count, type, into, count, type, kTarget, at, count, type, MpiOp(op),
                          win, request);
    }
  }

  void Flush() { MPI_Win_flush(kTarget, win); }
  void Complete(Sync sync) {
    if (sync == Sync::kFlush) {
      Flush();
    } else if (sync == Sync::kFlushLocal) {
      MPI_Win_flush_local(kTarget, win);
    } else if (sync == Sync::kFlushAll) {
      MPI_Win_flush_all(win);
    } else if (requests->size() == 1) {
      MPI_Wait(requests->data(), MPI_STATUS_IGNORE);
    } else {
      MPI_Waitall(static_cast<int>(requests->size()), requests->data(), MPI_STATUSES_IGNORE);
    }
    if (sync == Sync::kRequest) requests->clear();
  }
  void Fence() { MPI_Win_fence(0, win); }

  void Move(Call call, Reduction op, int64_t at, int count, MPI_Datatype here, int target_count,
            MPI_Datatype there, const void* from, void* into) {
    if (call == Call::kPut) {
      MPI_Put(from, count, here, kTarget, at, target_count, there, win);
    } else if (call == Call::kGet) {
      MPI_Get(into, count, here, kTarget, at, target_count, there, win);
    } else if (call == Call::kAccumulate) {
      MPI_Accumulate(from, count, here, kTarget, at, target_count, there, MpiOp(op), win);
    } else {
      MPI_Get_accumulate(from, count, here, into, count, here, kTarget, at, target_count, there,
                         MpiOp(op), win);
    }
  }

  MPI_Win win;
  MPI_Datatype type;
  std::vector<MPI_Request>* requests;
};

class MpiWindow {
 public:
  using World = MpiWorld;
  using Layout = MpiLayout;

  // A dynamic window gets one region of `count` elements, unless that is zero.
  MpiWindow(const MpiWorld& world, Memory memory, Type type, int64_t count)
      : world_(world), memory_(memory), access_{MPI_WIN_NULL, MpiType(type), &requests_} {
    const auto unit = static_cast<int>(SizeOf(type));
    // MPICH 4.0.2 misplaces allocated windows whose sizes are not multiples of 16.
    const MPI_Aint size = (count * unit + 15) / 16 * 16;
    MPI_Win* const win = &access_.win;
    if (memory == Memory::kAllocate) {
      MPI_Win_allocate(size, unit, MPI_INFO_NULL, MPI_COMM_WORLD, &base_, win);
    } else if (memory == Memory::kShared) {
      MPI_Win_allocate_shared(size, unit, MPI_INFO_NULL, MPI_COMM_WORLD, &base_, win);
    } else if (memory == Memory::kDynamic) {
      MPI_Win_create_dynamic(MPI_INFO_NULL, MPI_COMM_WORLD, win);
      if (size == 0) return;
      base_ = std::malloc(static_cast<size_t>(size));
      Attach(base_, size);
      first_ = world.FromTarget(reinterpret_cast<int64_t>(base_));
      scale_ = unit;
    } else {
      if (memory == Memory::kAllocMem) MPI_Alloc_mem(size, MPI_INFO_NULL, &base_);
      if (memory == Memory::kCreate) base_ = std::malloc(static_cast<size_t>(size));
      MPI_Win_create(base_, size, unit, MPI_INFO_NULL, MPI_COMM_WORLD, win);
    }
  }
  MpiWindow(const MpiWindow&) = delete;
  ~MpiWindow() {
    if (memory_ == Memory::kDynamic && base_ != nullptr) Detach(base_);
    MPI_Win_free(&access_.win);
    if (memory_ == Memory::kAllocMem) MPI_Free_mem(base_);
    if (memory_ == Memory::kCreate || memory_ == Memory::kDynamic) std::free(base_);
  }

  MPI_Win handle() const { return access_.win; }
  std::byte* local() const { return static_cast<std::byte*>(base_); }
  // The local memory, with every completed update visible.
  std::byte* Synchronized() const {
    MPI_Win_lock(MPI_LOCK_SHARED, world_.rank(), 0, handle());
    MPI_Win_unlock(world_.rank(), handle());
    return local();
  }
  int64_t Displacement(int64_t index) const { return first_ + index * scale_; }
  void Attach(void* base, int64_t size) { MPI_Win_attach(handle(), base, size); }
  void Detach(void* base) { MPI_Win_detach(handle(), base); }

  void LockAll(auto body) {
    MPI_Win_lock_all(0, handle());
    body(access_);
    MPI_Win_unlock_all(handle());
  }
  void Lock(bool exclusive, auto body) {
    MPI_Win_lock(exclusive ? MPI_LOCK_EXCLUSIVE : MPI_LOCK_SHARED, kTarget, 0, handle());
    body(access_);
    MPI_Win_unlock(kTarget, handle());
  }
  void Fences(auto body) {
    MPI_Win_fence(MPI_MODE_NOPRECEDE, handle());
    body(access_);
    MPI_Win_fence(MPI_MODE_NOSUCCEED, handle());
  }
  void Start(auto body) {
    MPI_Win_start(world_.partner(), 0, handle());
    body(access_);
    MPI_Win_complete(handle());
  }
  void PostAndWait() {
    MPI_Win_post(world_.partner(), 0, handle());
    MPI_Win_wait(handle());
  }

 private:
  const MpiWorld& world_;
  const Memory memory_;
  std::vector<MPI_Request> requests_;
  MpiAccess access_;
  void* base_ = nullptr;
  int64_t first_ = 0;
  int64_t scale_ = 1;
};

}  // namespace osc::bench
