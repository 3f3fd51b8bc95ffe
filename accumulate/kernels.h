// Applies an operator to memory: target = target op source. Nothing here is atomic.
//
//   Reduce(Op::kSum, ElementType::kDouble, target, source, /*elements=*/1024);
//
// The operator must be legal for the type (IsLegal). Addresses may have any alignment; source and
// target must not overlap. kNoOp reads neither. Integers wrap, logical operators give 0 or 1, min
// and max keep the target when either side is NaN, and minloc and maxloc give a tie to the lower
// location.
#pragma once

#include <cstddef>

#include "accumulate/element.h"
#include "accumulate/operators.h"
#include "accumulate/vector_kernels.h"
#include "transport/layout/pattern.h"

namespace osc::accumulate {

// Uses the widest vectors that this CPU has.
inline void Reduce(Op op, ElementType type, std::byte* target, const std::byte* source,
                   size_t elements) {
  ChosenVectorKernel(op, type)(target, source, elements * SizeOf(type));
}

// The target is the sweep's runs, which hold whole elements; the source is packed.
void ReduceSweep(Op op, ElementType type, std::byte* base, const transport::Sweep& sweep,
                 const std::byte* packed);

// A few instructions when `op` and `type` are constants, and one indirect call otherwise.
[[gnu::always_inline]] inline void ReduceOne(Op op, ElementType type, std::byte* target,
                                             const std::byte* source) {
  KernelTable<OneElement>::Find(op, type)(target, source);
}

}  // namespace osc::accumulate
