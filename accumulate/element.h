// The element types and operators of accumulate calls, and which pairs of them are legal.
#pragma once

#include <array>
#include <complex>
#include <cstddef>
#include <cstdint>
#include <string_view>

namespace osc {

enum class ElementType : uint8_t {
  kByte,
  kBool,
  kInt8,
  kUint8,
  kInt16,
  kUint16,
  kInt32,
  kUint32,
  kInt64,
  kUint64,
  kFloat16,
  kBFloat16,
  kFloat,
  kDouble,
  kLongDouble,
  kComplexFloat,
  kComplexDouble,
  kComplexLongDouble,
  // Value and location, laid out as Located<> is.
  kShortInt,
  kIntInt,
  kLongInt,
  kFloatInt,
  kDoubleInt,
  kLongDoubleInt,
  kFloatFloat,
  kDoubleDouble,
};
inline constexpr size_t kElementTypeCount = static_cast<size_t>(ElementType::kDoubleDouble) + 1;

enum class Op : uint8_t {
  kSum,
  kProduct,
  kMin,
  kMax,
  kLogicalAnd,
  kLogicalOr,
  kLogicalXor,
  kBitAnd,
  kBitOr,
  kBitXor,
  kMinLoc,
  kMaxLoc,
  kReplace,
  kNoOp,
};
inline constexpr size_t kOpCount = static_cast<size_t>(Op::kNoOp) + 1;

template <typename Value, typename Location = int32_t>
struct Located {
  Value value;
  Location location;
};

// clang-format off
inline constexpr std::array<uint8_t, kElementTypeCount> kElementSizes = {
    1, 1, 1, 1, 2, 2, 4, 4, 8, 8,                         // Byte, bool and integers.
    2, 2, 4, 8, sizeof(long double),                      // Real.
    8, 16, 2 * sizeof(long double),                       // Complex.
    8, 8, 16, 8, 16, sizeof(Located<long double>), 8, 16  // Located.
};
// clang-format on

constexpr size_t SizeOf(ElementType type) { return kElementSizes[static_cast<size_t>(type)]; }

constexpr bool IsInteger(ElementType type) {
  return type >= ElementType::kInt8 && type <= ElementType::kUint64;
}

constexpr bool IsLegal(Op op, ElementType type) {
  using enum ElementType;
  switch (op) {
    case Op::kSum:
    case Op::kProduct:
      return type >= kInt8 && type <= kComplexLongDouble;
    case Op::kMin:
    case Op::kMax:
      return type >= kInt8 && type <= kLongDouble;
    case Op::kLogicalAnd:
    case Op::kLogicalOr:
    case Op::kLogicalXor:
      return IsInteger(type) || type == kBool;
    case Op::kBitAnd:
    case Op::kBitOr:
    case Op::kBitXor:
      return IsInteger(type) || type == kByte;
    case Op::kMinLoc:
    case Op::kMaxLoc:
      return type >= kShortInt && type <= kDoubleDouble;
    case Op::kReplace:
    case Op::kNoOp:
      return type <= kDoubleDouble;
  }
  return false;
}

constexpr bool CanCompareAndSwap(ElementType type) { return type <= ElementType::kUint64; }

std::string_view Name(ElementType type);
std::string_view Name(Op op);

}  // namespace osc
