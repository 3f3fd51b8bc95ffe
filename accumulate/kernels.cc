#include "accumulate/kernels.h"

#include <cstdint>

#include "accumulate/vector_kernels.h"

namespace osc::accumulate {
namespace {

using transport::Sweep;
using transport::WithAddresses;

// Runs of more elements than this repay a call to a vector kernel.
constexpr size_t kShortRun = 8;

template <Op kOp, typename T, size_t kElements, typename Addresses>
void CombineFixedRuns(Addresses run, uint64_t count, const std::byte* packed) {
#pragma GCC unroll 2
  for (uint64_t i = 0; i < count; ++i, packed += kElements * sizeof(T)) {
    std::byte* const target = run(i);
#pragma GCC unroll 8
    for (size_t at = 0; at < kElements * sizeof(T); at += sizeof(T)) {
      Combine<kOp, T>(target + at, packed + at);
    }
  }
}

template <Op kOp, typename T>
struct ShortRuns {
  static void Run(std::byte* base, const Sweep& sweep, const std::byte* packed) {
    WithAddresses(sweep, base, [packed, length = sweep.length, count = sweep.count](auto run) {
      if (length == sizeof(T)) return CombineFixedRuns<kOp, T, 1>(run, count, packed);
      // Sums into narrow halos are common enough to be worth more code.
      if constexpr (kOp == Op::kSum && sizeof(T) >= 4 && sizeof(T) <= 8) {
        if (length == 2 * sizeof(T)) return CombineFixedRuns<kOp, T, 2>(run, count, packed);
        if (length == 3 * sizeof(T)) return CombineFixedRuns<kOp, T, 3>(run, count, packed);
        if (length == 4 * sizeof(T)) return CombineFixedRuns<kOp, T, 4>(run, count, packed);
        if (length == 8 * sizeof(T)) return CombineFixedRuns<kOp, T, 8>(run, count, packed);
      }
      for (uint64_t i = 0; i < count; ++i) CombineEach<kOp, T>(run(i), packed + i * length, length);
    });
  }
};

template <typename T>
struct ShortRuns<Op::kNoOp, T> {
  static void Run(std::byte* /*base*/, const Sweep& /*sweep*/, const std::byte* /*packed*/) {}
};

template <typename T>
struct ShortRuns<Op::kReplace, T> {
  static void Run(std::byte* base, const Sweep& sweep, const std::byte* packed) {
    transport::Unpack(sweep, base, packed);
  }
};

}  // namespace

void ReduceSweep(Op op, ElementType type, std::byte* base, const Sweep& sweep,
                 const std::byte* packed) {
  if (sweep.length <= kShortRun * SizeOf(type) || op == Op::kReplace || op == Op::kNoOp) {
    return KernelTable<ShortRuns>::Find(op, type)(base, sweep, packed);
  }
  const VectorKernel kernel = ChosenVectorKernel(op, type);
  WithAddresses(sweep, base, [&](auto run) {
    for (uint64_t i = 0; i < sweep.count; ++i)
      kernel(run(i), packed + i * sweep.length, sweep.length);
  });
}

}  // namespace osc::accumulate
