// The short way for a call whose sides are all the same run of one predefined type, which most
// calls are. Each step ends in a jump to the next, with its arguments still in registers, and the
// last is compiled for one size or one operator.
//
//   if (const PredefinedType* plain = PlainType(win, count, type, rank, window)) {
//     return PutRun(origin, count * plain->size, *window, rank, displacement);
//   }
#pragma once

#include <mpi.h>

#include <cstddef>
#include <cstdint>

#include "osc/mpi/datatypes.h"
#include "osc/mpi/window.h"

namespace osc::mpi {

inline constexpr auto kUnknownOp = static_cast<Op>(kOpCount);

[[gnu::always_inline]] inline Op OpOf(MPI_Op op) {
  if (op == MPI_SUM) return Op::kSum;
  if (op == MPI_REPLACE) return Op::kReplace;
  if (op == MPI_NO_OP) return Op::kNoOp;
  if (op == MPI_BXOR) return Op::kBitXor;
  if (op == MPI_MAX) return Op::kMax;
  if (op == MPI_MIN) return Op::kMin;
  if (op == MPI_BOR) return Op::kBitOr;
  if (op == MPI_BAND) return Op::kBitAnd;
  if (op == MPI_PROD) return Op::kProduct;
  if (op == MPI_LAND) return Op::kLogicalAnd;
  if (op == MPI_LOR) return Op::kLogicalOr;
  if (op == MPI_LXOR) return Op::kLogicalXor;
  if (op == MPI_MINLOC) return Op::kMinLoc;
  if (op == MPI_MAXLOC) return Op::kMaxLoc;
  return kUnknownOp;
}

// The predefined type of a call that may go the short way, and its window; or else null.
[[gnu::always_inline]] inline const PredefinedType* PlainType(MPI_Win win, int64_t count,
                                                              MPI_Datatype type, int rank,
                                                              Window*& window) {
  constexpr int64_t kSafeToMultiply = int64_t{1} << 48;
  if (count <= 0 || count >= kSafeToMultiply || rank < 0) return nullptr;
  window = FindWindowUncounted(win);
  if (window == nullptr) return nullptr;
  const PredefinedType& slot = predefined_types.SlotOf(BitsOf(type));
  return slot.handle == BitsOf(type) && slot.plain ? &slot : nullptr;
}

// The parameters are in the order of MPI's, so that few have to move.
template <size_t kSize>
[[gnu::noinline]] int PutSized(const void* origin, size_t size, Window& window, int rank,
                               MPI_Aint at) {
  return window.Report(window.core.PutBytes(origin, kSize != 0 ? kSize : size, rank, at));
}

template <size_t kSize>
[[gnu::noinline]] int GetSized(void* result, size_t size, Window& window, int rank, MPI_Aint at) {
  return window.Report(window.core.GetBytes(result, kSize != 0 ? kSize : size, rank, at));
}

[[gnu::always_inline]] inline int PutRun(const void* origin, size_t size, Window& window, int rank,
                                         MPI_Aint at) {
  return size == 8 ? PutSized<8>(origin, size, window, rank, at)
                   : PutSized<0>(origin, size, window, rank, at);
}

[[gnu::always_inline]] inline int GetRun(void* result, size_t size, Window& window, int rank,
                                         MPI_Aint at) {
  return size == 8 ? GetSized<8>(result, size, window, rank, at)
                   : GetSized<0>(result, size, window, rank, at);
}

// What an accumulate does, in one register.
struct Work {
  ElementType type;
  Op op;
  int rank;
};

template <bool kFetches, Op kOp, ElementType kType>
[[gnu::noinline, gnu::flatten]] int UpdateCell(const void* origin, void* result, Window& window,
                                               int rank, MPI_Aint at) {
  if (kFetches) return window.Report(window.core.FetchAndOp(origin, result, kType, rank, at, kOp));
  return window.Report(window.core.AccumulateOne(origin, kType, rank, at, kOp));
}

template <bool kFetches>
[[gnu::noinline]] int UpdateElements(const void* origin, void* result, Window& window, Work work,
                                     MPI_Aint at, size_t count) {
  const auto [type, op, rank] = work;
  UntypedWindow& core = window.core;
  return window.Report(kFetches
                           ? core.GetAccumulateElements(origin, result, count, type, rank, at, op)
                           : core.AccumulateElements(origin, count, type, rank, at, op));
}

template <bool kFetches, ElementType kType>
[[gnu::always_inline]] inline int UpdateInteger(const void* origin, void* result, Window& window,
                                                Work work, MPI_Aint at) {
  using enum Op;
  const int rank = work.rank;
  if (work.op == kSum) return UpdateCell<kFetches, kSum, kType>(origin, result, window, rank, at);
  if (work.op == kReplace) {
    return UpdateCell<kFetches, kReplace, kType>(origin, result, window, rank, at);
  }
  constexpr Op kThird = kFetches ? kNoOp : kBitXor;
  if (work.op == kThird)
    return UpdateCell<kFetches, kThird, kType>(origin, result, window, rank, at);
  return UpdateElements<kFetches>(origin, result, window, work, at, 1);
}

// The cells that counters, locks and tables are made of have code of their own.
template <bool kFetches>
[[gnu::always_inline]] inline int UpdateRun(const void* origin, void* result, Window& window,
                                            Work work, MPI_Aint at, int64_t count) {
  using enum ElementType;
  if (count == 1) {
    if (work.type == kInt64)
      return UpdateInteger<kFetches, kInt64>(origin, result, window, work, at);
    if (work.type == kUint64)
      return UpdateInteger<kFetches, kUint64>(origin, result, window, work, at);
    if (work.type == kInt32)
      return UpdateInteger<kFetches, kInt32>(origin, result, window, work, at);
    if (work.type == kDouble && work.op == Op::kSum) {
      return UpdateCell<kFetches, Op::kSum, kDouble>(origin, result, window, work.rank, at);
    }
  }
  return UpdateElements<kFetches>(origin, result, window, work, at, static_cast<size_t>(count));
}

}  // namespace osc::mpi
