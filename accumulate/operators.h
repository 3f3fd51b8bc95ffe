// The one definition of each operator, from which every kernel is compiled.
//
//   Combine<Op::kSum, double>(target, source);  // *target += *source, at any alignment
#pragma once

#include <array>
#include <complex>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <limits>
#include <type_traits>
#include <utility>

#include "accumulate/element.h"
#include "accumulate/element_of.h"
#include "accumulate/half.h"

namespace osc::accumulate {

template <typename T>
inline constexpr bool kIsHalf = std::is_same_v<T, Float16> || std::is_same_v<T, BFloat16>;
template <typename T>
inline constexpr bool kIsComplex = false;
template <typename T>
inline constexpr bool kIsComplex<std::complex<T>> = true;

template <typename T>
[[gnu::always_inline]] inline T Load(const std::byte* address) {
  T value;
  if constexpr (kIsHalf<T>) {
    value.bits = Load<uint16_t>(address);
  } else {
    std::memcpy(&value, address, sizeof(T));
  }
  return value;
}

template <typename T>
[[gnu::always_inline]] inline void Store(std::byte* address, T value) {
  if constexpr (kIsHalf<T>) {
    Store(address, value.bits);
  } else {
    // The x87 format fills ten bytes; the rest would be whatever was on the stack.
    constexpr bool kIsX87 = std::is_floating_point_v<T> && std::numeric_limits<T>::digits == 64;
    std::memcpy(address, &value, kIsX87 ? 10 : sizeof(T));
  }
}

// The operators on real numbers. Min and max keep the target when either side is NaN.
template <Op kOp, typename T>
[[gnu::always_inline]] inline T Apply(T target, T source) {
  // Halves compute in float. Narrow integers would be promoted to int, which must not overflow.
  using Number =
      std::conditional_t<kIsHalf<T>, float,
                         std::conditional_t<std::is_unsigned_v<T> && sizeof(T) < 4, uint32_t, T>>;
  const auto a = static_cast<Number>(target);
  const auto b = static_cast<Number>(source);
  if constexpr (kOp == Op::kSum) return static_cast<T>(a + b);
  if constexpr (kOp == Op::kProduct) return static_cast<T>(a * b);
  if constexpr (kOp == Op::kMin) return b < a ? source : target;
  if constexpr (kOp == Op::kMax) return a < b ? source : target;
  if constexpr (kOp == Op::kLogicalAnd) return static_cast<T>((a != 0) & (b != 0));
  if constexpr (kOp == Op::kLogicalOr) return static_cast<T>((a | b) != 0);
  if constexpr (kOp == Op::kLogicalXor) return static_cast<T>((a != 0) ^ (b != 0));
  if constexpr (kOp == Op::kBitAnd) return static_cast<T>(a & b);
  if constexpr (kOp == Op::kBitOr) return static_cast<T>(a | b);
  if constexpr (kOp == Op::kBitXor) return static_cast<T>(a ^ b);
}

// Field by field, so that padding is neither read nor written.
template <Op kOp, typename Pair>
[[gnu::always_inline]] inline void CombineLocated(std::byte* target, const std::byte* source) {
  using Value = decltype(Pair::value);
  using Location = decltype(Pair::location);
  constexpr size_t kLocation = offsetof(Pair, location);
  const auto held = Load<Value>(target);
  const auto offered = Load<Value>(source);
  const auto location = Load<Location>(source + kLocation);
  if ((kOp == Op::kMinLoc ? offered < held : held < offered) ||
      (offered == held && location < Load<Location>(target + kLocation))) {
    Store(target, offered);
    Store(target + kLocation, location);
  }
}

template <Op kOp, typename Part>
[[gnu::always_inline]] inline void CombineComplex(std::byte* target, const std::byte* source) {
  const auto a = Load<Part>(target);
  const auto b = Load<Part>(target + sizeof(Part));
  const auto c = Load<Part>(source);
  const auto d = Load<Part>(source + sizeof(Part));
  Store(target, kOp == Op::kSum ? a + c : a * c - b * d);
  Store(target + sizeof(Part), kOp == Op::kSum ? b + d : a * d + b * c);
}

// T is an Operand<kOp, ...>.
template <Op kOp, typename T>
[[gnu::always_inline]] inline void Combine(std::byte* target, const std::byte* source) {
  if constexpr (kOp == Op::kReplace) {
    std::memmove(target, source, sizeof(T));
  } else if constexpr (kOp == Op::kMinLoc || kOp == Op::kMaxLoc) {
    CombineLocated<kOp, T>(target, source);
  } else if constexpr (kOp == Op::kNoOp) {
    return;
  } else if constexpr (kIsComplex<T>) {
    CombineComplex<kOp, typename T::value_type>(target, source);
  } else {
    Store(target, Apply<kOp>(Load<T>(target), Load<T>(source)));
  }
}

template <Op kOp, typename T>
[[gnu::always_inline]] inline void CombineEach(std::byte* target, const std::byte* source,
                                               size_t bytes) {
  for (size_t at = 0; at < bytes; at += sizeof(T)) Combine<kOp, T>(target + at, source + at);
}

template <Op kOp, typename T>
constexpr auto ChooseOperand() {
  if constexpr (kOp == Op::kReplace) {
    return std::array<std::byte, sizeof(T)>();
  } else if constexpr (kOp == Op::kNoOp || std::is_same_v<T, bool> ||
                       std::is_same_v<T, std::byte>) {
    return uint8_t();
  } else if constexpr (std::is_integral_v<T> && kOp != Op::kMin && kOp != Op::kMax) {
    return std::make_unsigned_t<T>();
  } else {
    return T();
  }
}

// The type that `kOp` computes in. Unsigned where the sign makes no difference, so that integers
// wrap and types share kernels.
template <Op kOp, ElementType kType>
using Operand = decltype(ChooseOperand<kOp, CppType<kType>>());

// Holds Kernel<op, Operand<op, type>>::Run for every legal pair.
template <template <Op, typename> class Kernel>
class KernelTable {
 public:
  using Function = decltype(&Kernel<Op::kSum, float>::Run);

  [[gnu::always_inline]] static Function Find(Op op, ElementType type) {
    return kEntries[static_cast<size_t>(op) * kElementTypeCount + static_cast<size_t>(type)];
  }

 private:
  template <size_t kIndex>
  static constexpr Function Entry() {
    constexpr auto kOp = static_cast<Op>(kIndex / kElementTypeCount);
    constexpr auto kType = static_cast<ElementType>(kIndex % kElementTypeCount);
    if constexpr (IsLegal(kOp, kType)) return &Kernel<kOp, Operand<kOp, kType>>::Run;
    return nullptr;
  }
  template <size_t... kIndices>
  static constexpr auto Entries(std::index_sequence<kIndices...> /*indices*/) {
    return std::array<Function, sizeof...(kIndices)>{Entry<kIndices>()...};
  }

  static constexpr std::array<Function, kOpCount * kElementTypeCount> kEntries =
      Entries(std::make_index_sequence<kOpCount * kElementTypeCount>());
};

template <Op kOp, typename T>
struct OneElement {
  static void Run(std::byte* target, const std::byte* source) { Combine<kOp, T>(target, source); }
};

}  // namespace osc::accumulate
