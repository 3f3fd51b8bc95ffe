// The two 16-bit floating-point formats, for storage. Narrowing rounds to nearest, ties to even.
//
//   const osc::Float16 third(1.0F / 3);
//   const float widened = static_cast<float>(third);
#pragma once

#include <bit>
#include <cstdint>

namespace osc {

// IEEE 754 binary16.
struct Float16 {
  Float16() = default;
  constexpr explicit Float16(float value) : bits(Narrow(value)) {}

  constexpr explicit operator float() const {
    const uint32_t magnitude = bits & 0x7fffU;
    const uint32_t normal =
        (magnitude << kDroppedBits) + (magnitude < kInfinity ? kBiasGap : 2 * kBiasGap);
    // Selected by a mask, because a branch around the multiplication would not vectorise.
    const uint32_t subnormal = std::bit_cast<uint32_t>(static_cast<float>(bits & 0x3ff) * 0x1p-24F);
    const uint32_t is_subnormal = -static_cast<uint32_t>(magnitude < kSmallestNormal);
    const uint32_t wide = (subnormal & is_subnormal) | (normal & ~is_subnormal);
    return std::bit_cast<float>(wide | (bits & 0x8000U) << 16);
  }

  uint16_t bits;

 private:
  static constexpr int kDroppedBits = 13;
  static constexpr uint32_t kBiasGap = (127U - 15U) << 23;
  static constexpr uint32_t kInfinity = 0x7c00;
  static constexpr uint32_t kSmallestNormal = 0x0400;

  static constexpr uint16_t Narrow(float value) {
    const uint32_t sign = std::bit_cast<uint32_t>(value) >> 16 & 0x8000U;
    const uint32_t wide = std::bit_cast<uint32_t>(value) & 0x7fffffffU;
    const auto magnitude = std::bit_cast<float>(wide);
    uint32_t narrow = 0;
    if (magnitude < 0x1p-14F) {
      // Floats just above 0.5 are 2^-24 apart, as subnormal halves are, so the addition rounds.
      narrow = std::bit_cast<uint32_t>(magnitude + 0.5F) - std::bit_cast<uint32_t>(0.5F);
    } else if (magnitude < 0x1p16F) {
      narrow = (wide - kBiasGap + 0xfffU + (wide >> kDroppedBits & 1U)) >> kDroppedBits;
    } else if (wide <= 0x7f800000U) {
      narrow = kInfinity;
    } else {
      narrow = kInfinity | 0x200U | (wide >> kDroppedBits & 0x3ffU);
    }
    return static_cast<uint16_t>(sign | narrow);
  }
};

// The upper half of a float.
struct BFloat16 {
  BFloat16() = default;
  constexpr explicit BFloat16(float value) : bits(Narrow(std::bit_cast<uint32_t>(value))) {}

  constexpr explicit operator float() const { return std::bit_cast<float>(uint32_t{bits} << 16); }

  uint16_t bits;

 private:
  static constexpr uint16_t Narrow(uint32_t wide) {
    // Rounding could carry a NaN's payload into its sign, or leave it an infinity.
    const bool is_nan = (wide & 0x7fffffffU) > 0x7f800000U;
    return static_cast<uint16_t>((is_nan ? wide | 0x400000U : wide + 0x7fffU + (wide >> 16 & 1U)) >>
                                 16);
  }
};

}  // namespace osc
