// The loops over contiguous elements, compiled for several instruction sets.
#pragma once

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>

#include "accumulate/element.h"

namespace osc::accumulate {

using VectorKernel = void (*)(std::byte* target, const std::byte* source, size_t bytes);

// The instruction sets that kernels exist for and this CPU has, as a mask of Highway targets.
int64_t UsableInstructionSets();

// The kernel for the best of those. Tests pass fewer, and also tell Highway.
VectorKernel FindVectorKernel(Op op, ElementType type,
                              int64_t instruction_sets = UsableInstructionSets());

// The same, asking only the first time. Relaxed: the entries point to code, and publish no data.
inline constinit std::array<std::atomic<VectorKernel>, kOpCount * kElementTypeCount>
    chosen_kernels = {};
inline VectorKernel ChosenVectorKernel(Op op, ElementType type) {
  auto& entry =
      chosen_kernels[static_cast<size_t>(op) * kElementTypeCount + static_cast<size_t>(type)];
  VectorKernel kernel = entry.load(std::memory_order_relaxed);
  if (kernel == nullptr) [[unlikely]] {
    entry.store(kernel = FindVectorKernel(op, type), std::memory_order_relaxed);
  }
  return kernel;
}

}  // namespace osc::accumulate
