// The loops over contiguous elements, compiled for several instruction sets.
#pragma once

#include <cstddef>
#include <cstdint>

#include "accumulate/element.h"

namespace osc::accumulate {

using VectorKernel = void (*)(std::byte* target, const std::byte* source, size_t bytes);

// The kernel for the best instruction set that this CPU has.
VectorKernel FindVectorKernel(Op op, ElementType type);

// The instruction sets that kernels exist for, as a mask of Highway targets.
int64_t CompiledInstructionSets();

}  // namespace osc::accumulate
