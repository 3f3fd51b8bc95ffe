// Highway compiles this file once for each instruction set and one is picked at run time. The loops
// apply the scalar operators to blocks of a fixed size, which the compiler turns into whole
// vectors, so every instruction set computes what the scalar code does.

#include "accumulate/vector_kernels.h"

#include <array>
#include <cstring>

#include "accumulate/operators.h"
#include "transport/copy.h"

// On x86 that leaves the baseline, AVX2 and AVX-512. The bits below HWY_AVX3_DL are its successors.
#define HWY_DISABLED_TARGETS (HWY_SSSE3 | HWY_SSE4 | HWY_AVX3_DL | (HWY_AVX3_DL - 1))
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "accumulate/vector_kernels.cc"
#include "hwy/foreach_target.h"
#include "hwy/highway.h"

HWY_BEFORE_NAMESPACE();
namespace osc::accumulate::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

constexpr size_t kNarrowBlock = 16;
constexpr size_t kWideBlock = HWY_MAX(32, HWY_MIN(HWY_MAX_BYTES, 64));
constexpr size_t kCacheLine = 64;
// Below this many bytes, reaching a cache line's start costs more than it saves.
constexpr size_t kWorthAligning = 2048;

// Elsewhere Highway may emulate the conversion, without rounding to nearest even.
constexpr bool kConvertsFloat16 = HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX2;

template <Op kOp, size_t kBytes>
HWY_INLINE void CombineFloat16Block(std::byte* target, const std::byte* source) {
  constexpr size_t kCount = kBytes / sizeof(Float16);
  const hn::CappedTag<float, kCount> floats;
  const hn::Rebind<hwy::float16_t, decltype(floats)> halves;
  constexpr size_t kLanes = hn::MaxLanes(floats);
  for (size_t at = 0; at < kBytes; at += kLanes * sizeof(Float16)) {
    std::array<hwy::float16_t, kLanes> narrow;
    std::array<float, kLanes> held;
    std::array<float, kLanes> offered;
    std::memcpy(static_cast<void*>(narrow.data()), target + at, sizeof(narrow));
    hn::StoreU(hn::PromoteTo(floats, hn::LoadU(halves, narrow.data())), floats, held.data());
    std::memcpy(static_cast<void*>(narrow.data()), source + at, sizeof(narrow));
    hn::StoreU(hn::PromoteTo(floats, hn::LoadU(halves, narrow.data())), floats, offered.data());
    for (size_t i = 0; i < kLanes; ++i) held[i] = Apply<kOp>(held[i], offered[i]);
    hn::StoreU(hn::DemoteTo(halves, hn::LoadU(floats, held.data())), halves, narrow.data());
    std::memcpy(target + at, narrow.data(), sizeof(narrow));
  }
}

// Combines as many whole blocks as lie in [at, end), and returns where they stop.
template <Op kOp, typename T, size_t kBytes>
HWY_INLINE size_t CombineBlocks(std::byte* HWY_RESTRICT target,
                                const std::byte* HWY_RESTRICT source, size_t at, size_t end) {
#pragma GCC unroll 2
  for (; end - at >= kBytes; at += kBytes) {
    if constexpr (kConvertsFloat16 && std::is_same_v<T, Float16> &&
                  (kOp == Op::kSum || kOp == Op::kProduct)) {
      CombineFloat16Block<kOp, kBytes>(target + at, source + at);
    } else {
#pragma omp simd
      for (size_t i = 0; i < kBytes / sizeof(T); ++i) {
        Combine<kOp, T>(target + at + i * sizeof(T), source + at + i * sizeof(T));
      }
    }
  }
  return at;
}

template <Op kOp, typename T>
struct Vectors {
  static void Run(std::byte* target, const std::byte* source, size_t bytes) {
    if constexpr (kOp == Op::kNoOp) {
      return;
    } else if constexpr (kOp == Op::kReplace) {
      transport::CopyBytes(target, source, bytes);
    } else if constexpr (kOp == Op::kMinLoc || kOp == Op::kMaxLoc || alignof(T) > 8) {
      CombineEach<kOp, T>(target, source, bytes);
    } else {
      size_t at = 0;
      if (bytes >= kWorthAligning) [[unlikely]] {
        at = -reinterpret_cast<uintptr_t>(target) % kCacheLine / sizeof(T) * sizeof(T);
        CombineEach<kOp, T>(target, source, at);
      }
      at = CombineBlocks<kOp, T, kWideBlock>(target, source, at, bytes);
      at = CombineBlocks<kOp, T, kNarrowBlock>(target, source, at, bytes);
      CombineEach<kOp, T>(target + at, source + at, bytes - at);
    }
  }
};

VectorKernel Find(Op op, ElementType type) { return KernelTable<Vectors>::Find(op, type); }

}  // namespace
}  // namespace osc::accumulate::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace osc::accumulate {

#if HWY_ARCH_X86

// Highway could tell, but loading Debian's build of its library takes every process milliseconds.
int64_t UsableInstructionSets() {
  __builtin_cpu_init();
  const bool avx2 = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") &&
                    __builtin_cpu_supports("bmi") && __builtin_cpu_supports("bmi2");
  const bool avx3 = avx2 && __builtin_cpu_supports("avx512f") &&
                    __builtin_cpu_supports("avx512vl") && __builtin_cpu_supports("avx512dq") &&
                    __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512cd");
  return HWY_TARGETS & (HWY_STATIC_TARGET | (avx2 ? HWY_AVX2 : 0) | (avx3 ? HWY_AVX3 : 0));
}

VectorKernel FindVectorKernel(Op op, ElementType type, [[maybe_unused]] int64_t instruction_sets) {
#if HWY_TARGETS & HWY_AVX3
  if ((instruction_sets & HWY_AVX3) != 0) return N_AVX3::Find(op, type);
#endif
#if HWY_TARGETS & HWY_AVX2
  if ((instruction_sets & HWY_AVX2) != 0) return N_AVX2::Find(op, type);
#endif
  return HWY_STATIC_DISPATCH(Find)(op, type);
}

#else

HWY_EXPORT(Find);

int64_t UsableInstructionSets() { return hwy::SupportedTargets() & HWY_TARGETS; }

VectorKernel FindVectorKernel(Op op, ElementType type, int64_t /*instruction_sets*/) {
  return HWY_DYNAMIC_DISPATCH(Find)(op, type);
}

#endif

}  // namespace osc::accumulate
#endif
