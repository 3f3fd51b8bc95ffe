// Checks every kernel against a reference that shares no code with them.

#include "accumulate/kernels.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <limits>
#include <random>
#include <string>
#include <vector>

#include "accumulate/vector_kernels.h"
#include "gtest/gtest.h"
#include "hwy/targets.h"

namespace osc::accumulate {
namespace {

using Bytes = std::vector<std::byte>;

// Holds every value of every real element type exactly.
using Real = long double;
static_assert(std::numeric_limits<Real>::digits >= 64);

template <typename T>
T Read(const std::byte* address) {
  T value;
  std::memcpy(&value, address, sizeof(T));
  return value;
}

// A 16-bit format, from its definition.
struct HalfFormat {
  Real Value(uint16_t bits) const {
    const int exponent = (bits & 0x7fff) >> fraction_bits;
    const int fraction = bits & ((1 << fraction_bits) - 1);
    const int significand = exponent == 0 ? fraction : fraction + (1 << fraction_bits);
    Real value = std::ldexp(significand, std::max(exponent, 1) - bias - fraction_bits);
    if (exponent == 2 * bias + 1) value = fraction == 0 ? INFINITY : NAN;
    return (bits & 0x8000) != 0 ? -value : value;
  }
  Real Round(Real value) const {
    if (value == 0 || !std::isfinite(value)) return value;
    const int quantum = std::max(std::ilogb(value), 1 - bias) - fraction_bits;
    const Real rounded = std::ldexp(std::nearbyint(std::ldexp(value, -quantum)), quantum);
    return std::abs(rounded) < std::ldexp(1.0L, bias + 1) ? rounded : value * INFINITY;
  }

  int fraction_bits;
  int bias;
};
constexpr HalfFormat kFloat16 = {10, 15};
constexpr HalfFormat kBFloat16 = {7, 127};

bool Same(Real a, Real b) {
  return std::isnan(a) ? std::isnan(b) : a == b && std::signbit(a) == std::signbit(b);
}

// A number within an element.
struct Field {
  size_t offset;
  Real (*read)(const std::byte*);
  void (*randomise)(std::byte*, std::mt19937_64&);
  // Arithmetic and bitwise operators, in the field's own precision.
  Real (*compute)(Op, Real, Real);
};

template <typename T>
void Randomise(std::byte* address, std::mt19937_64& random) {
  const uint64_t bits = random();
  const uint64_t kind = random() % 16;
  T value{};
  if constexpr (std::is_integral_v<T>) {
    value = static_cast<T>(kind < 8 ? bits % 4 - 1 : bits);
  } else {
    using Limits = std::numeric_limits<T>;
    const T specials[] = {
        0, -T{0}, Limits::quiet_NaN(), Limits::infinity(), Limits::lowest(), Limits::denorm_min(),
        1, 1};
    value = kind < 6 ? specials[bits % 8] : static_cast<T>(static_cast<int64_t>(bits)) / T{0x1p55};
  }
  std::memcpy(address, &value, sizeof(T));
}

template <typename T>
Field Number(size_t offset = 0) {
  return {offset, [](const std::byte* at) -> Real { return Read<T>(at); }, Randomise<T>,
          [](Op op, Real a, Real b) -> Real {
            using Wide = std::conditional_t<std::is_integral_v<T>, uint64_t, T>;
            const auto x = static_cast<Wide>(static_cast<T>(a));
            const auto y = static_cast<Wide>(static_cast<T>(b));
            if constexpr (std::is_integral_v<T>) {
              if (op == Op::kBitAnd) return static_cast<T>(x & y);
              if (op == Op::kBitOr) return static_cast<T>(x | y);
              if (op == Op::kBitXor) return static_cast<T>(x ^ y);
            }
            return static_cast<T>(op == Op::kSum ? x + y : x * y);
          }};
}

template <const HalfFormat& kFormat>
Field Half() {
  return {0, [](const std::byte* at) { return kFormat.Value(Read<uint16_t>(at)); },
          Randomise<uint16_t>,
          [](Op op, Real a, Real b) { return kFormat.Round(op == Op::kSum ? a + b : a * b); }};
}

template <typename A, typename B = A>
std::vector<Field> Two() {
  return {Number<A>(), Number<B>(std::max(sizeof(A), alignof(B)))};
}

// In the order of ElementType.
const std::vector<std::vector<Field>> kFields = {{Number<uint8_t>()},
                                                 {Number<uint8_t>()},
                                                 {Number<int8_t>()},
                                                 {Number<uint8_t>()},
                                                 {Number<int16_t>()},
                                                 {Number<uint16_t>()},
                                                 {Number<int32_t>()},
                                                 {Number<uint32_t>()},
                                                 {Number<int64_t>()},
                                                 {Number<uint64_t>()},
                                                 {Half<kFloat16>()},
                                                 {Half<kBFloat16>()},
                                                 {Number<float>()},
                                                 {Number<double>()},
                                                 {Number<long double>()},
                                                 Two<float>(),
                                                 Two<double>(),
                                                 Two<long double>(),
                                                 Two<int16_t, int32_t>(),
                                                 Two<int32_t>(),
                                                 Two<int64_t, int32_t>(),
                                                 Two<float, int32_t>(),
                                                 Two<double, int32_t>(),
                                                 Two<long double, int32_t>(),
                                                 Two<float>(),
                                                 Two<double>()};

using Value = std::array<Real, 2>;

Value Expected(Op op, const std::vector<Field>& fields, Value a, Value b) {
  const auto compute = fields[0].compute;
  const auto times = [&](Real x, Real y) { return compute(Op::kProduct, x, y); };
  const bool wins_tie = a[0] == b[0] && b[1] < a[1];
  switch (op) {
    case Op::kProduct:
      if (fields.size() == 1) return {times(a[0], b[0])};
      return {compute(Op::kSum, times(a[0], b[0]), -times(a[1], b[1])),
              compute(Op::kSum, times(a[0], b[1]), times(a[1], b[0]))};
    case Op::kMin:
      return {std::min(a[0], b[0])};
    case Op::kMax:
      return {std::max(a[0], b[0])};
    case Op::kLogicalAnd:
      return {a[0] != 0 && b[0] != 0 ? 1.0L : 0};
    case Op::kLogicalOr:
      return {a[0] != 0 || b[0] != 0 ? 1.0L : 0};
    case Op::kLogicalXor:
      return {(a[0] == 0) != (b[0] == 0) ? 1.0L : 0};
    case Op::kMinLoc:
      return b[0] < a[0] || wins_tie ? b : a;
    case Op::kMaxLoc:
      return b[0] > a[0] || wins_tie ? b : a;
    case Op::kReplace:
      return b;
    case Op::kNoOp:
      return a;
    default:
      return {compute(op, a[0], b[0]), compute(op, a[1], b[1])};
  }
}

class Kernels : public testing::TestWithParam<int64_t> {
 protected:
  void SetUp() override { Choose(GetParam()); }
  void TearDown() override { Choose(0); }
  static void Choose(int64_t instruction_sets) {
    hwy::SetSupportedTargetsForTest(instruction_sets);
    for (size_t i = 0; i < chosen_kernels.size(); ++i) {
      const auto op = static_cast<Op>(i / kElementTypeCount);
      const auto type = static_cast<ElementType>(i % kElementTypeCount);
      chosen_kernels[i] = instruction_sets ? FindVectorKernel(op, type, instruction_sets) : nullptr;
    }
  }

  template <typename Body>
  void ForEachLegalPair(Body body) {
    for (size_t i = 0; i < kOpCount * kElementTypeCount && !HasFailure(); ++i) {
      op_ = static_cast<Op>(i / kElementTypeCount);
      type_ = static_cast<ElementType>(i % kElementTypeCount);
      if (!IsLegal(op_, type_)) continue;
      SCOPED_TRACE(std::string(Name(op_)) + " of " + std::string(Name(type_)));
      body();
    }
  }

  // Calls run(target, source) on misaligned memory. The elements at `places` must then hold their
  // results, and all else must be unchanged.
  template <typename Run>
  void Check(const std::vector<size_t>& places, Run run) {
    const size_t size = SizeOf(type_);
    const size_t target_shift = random_() % 2 == 0 ? random_() % 64 : random_() % 4 * 16;
    const size_t source_shift = random_() % 64;
    const size_t extent = places.empty() ? 0 : *std::max_element(places.begin(), places.end()) + 1;
    Bytes target(target_shift + extent * size + 128, std::byte{0xa5});
    Bytes source(source_shift + places.size() * size, std::byte{0x3c});
    std::vector<Value> expected;
    for (size_t i = 0; i < places.size(); ++i) {
      const Value held = Fill(&target[target_shift + places[i] * size]);
      expected.push_back(Expected(op_, fields(), held, Fill(&source[source_shift + i * size])));
    }
    run(target.data() + target_shift, source.data() + source_shift);
    for (size_t i = 0; i < places.size(); ++i) {
      std::byte* const element = &target[target_shift + places[i] * size];
      for (size_t f = 0; f < fields().size(); ++f) {
        const Real actual = fields()[f].read(element + fields()[f].offset);
        ASSERT_TRUE(Same(actual, expected[i][f])) << "element " << i << " of " << places.size()
                                                  << ": " << actual << ", not " << expected[i][f];
      }
      std::memset(element, 0xa5, size);
    }
    ASSERT_TRUE(target == Bytes(target.size(), std::byte{0xa5})) << "wrote outside the target";
  }

  void CheckSweep(size_t run_elements, bool listed) {
    const size_t size = SizeOf(type_);
    const size_t pitch = run_elements + 1;
    std::vector<size_t> places;
    std::vector<int64_t> offsets;
    for (const size_t run : listed ? std::vector<size_t>{1, 5, 0} : std::vector<size_t>{2, 1, 0}) {
      offsets.push_back(static_cast<int64_t>(run * pitch * size) - 8);
      for (size_t i = 0; i < run_elements; ++i) places.push_back(run * pitch + i);
    }
    transport::Sweep sweep = {8, run_elements * size, 3, 0, offsets.data()};
    if (!listed) sweep = {offsets[0] + 8, sweep.length, 3, offsets[1] - offsets[0], nullptr};
    Check(places, [&](std::byte* target, const std::byte* source) {
      ReduceSweep(op_, type_, target, sweep, source);
    });
  }

  static std::vector<size_t> First(size_t count) {
    std::vector<size_t> places(count);
    for (size_t i = 0; i < count; ++i) places[i] = i;
    return places;
  }

  Op op_ = {};
  ElementType type_ = {};

 private:
  const std::vector<Field>& fields() const { return kFields[static_cast<size_t>(type_)]; }

  Value Fill(std::byte* element) {
    Value value = {};
    for (size_t f = 0; f < fields().size(); ++f) {
      fields()[f].randomise(element + fields()[f].offset, random_);
      value[f] = fields()[f].read(element + fields()[f].offset);
    }
    return value;
  }

  std::mt19937_64 random_{3};
};

TEST_P(Kernels, ReduceMatchesTheReference) {
  ForEachLegalPair([&] {
    for (const size_t bytes : {0U, 15U, 16U, 47U, 128U, 159U, 400U, 2300U}) {
      const size_t count = bytes / SizeOf(type_);
      Check(First(count), [&](std::byte* target, const std::byte* source) {
        Reduce(op_, type_, target, source, count);
      });
    }
  });
}

TEST_P(Kernels, ReduceSweepMatchesTheReference) {
  ForEachLegalPair([&] {
    for (const size_t run_elements : {1U, 2U, 3U, 4U, 7U, 8U, 9U, 21U}) {
      CheckSweep(run_elements, /*listed=*/false);
      CheckSweep(run_elements, /*listed=*/true);
    }
  });
}

TEST_P(Kernels, ReduceOneMatchesTheReference) {
  ForEachLegalPair([&] {
    Check(First(100), [&](std::byte* target, const std::byte* source) {
      for (size_t at = 0; at < 100 * SizeOf(type_); at += SizeOf(type_)) {
        ReduceOne(op_, type_, target + at, source + at);
      }
    });
  });
}

TEST_P(Kernels, HalfSumsRoundTiesToEven) {
  for (const auto& [type, format] :
       {std::pair(ElementType::kFloat16, kFloat16), std::pair(ElementType::kBFloat16, kBFloat16)}) {
    // From 2^(fraction_bits + 1) on, values are 2 apart, so adding 1 always gives a tie.
    const int one = format.bias << format.fraction_bits;
    const int start = one + ((format.fraction_bits + 1) << format.fraction_bits);
    std::vector<uint16_t> sums(100);
    for (size_t i = 0; i < sums.size(); ++i)
      sums[i] = static_cast<uint16_t>(start + static_cast<int>(i));
    const std::vector ones(sums.size(), static_cast<uint16_t>(one));
    Reduce(Op::kSum, type, reinterpret_cast<std::byte*>(sums.data()),
           reinterpret_cast<const std::byte*>(ones.data()), sums.size());
    for (size_t i = 0; i < sums.size(); ++i) ASSERT_EQ(sums[i] - start, i + i % 2) << Name(type);
  }
}

std::vector<int64_t> InstructionSets() {
  std::vector<int64_t> sets;
  for (int64_t left = UsableInstructionSets(); left != 0; left &= left - 1) {
    sets.push_back(left & -left);
  }
  return sets;
}

INSTANTIATE_TEST_SUITE_P(EachInstructionSet, Kernels, testing::ValuesIn(InstructionSets()),
                         [](const auto& set) { return std::string(hwy::TargetName(set.param)); });

TEST(Dispatch, ChoosesAnotherKernelForEachInstructionSet) {
  std::vector<VectorKernel> kernels;
  for (const int64_t set : InstructionSets()) {
    hwy::SetSupportedTargetsForTest(set);
    const VectorKernel kernel = FindVectorKernel(Op::kSum, ElementType::kFloat, set);
    EXPECT_EQ(std::count(kernels.begin(), kernels.end(), kernel), 0) << hwy::TargetName(set);
    kernels.push_back(kernel);
  }
  hwy::SetSupportedTargetsForTest(0);
}

TEST(Dispatch, FindsTheVectorsThatHighwayDoes) {
  constexpr int64_t kWide = HWY_AVX2 | HWY_AVX3;
  EXPECT_EQ(UsableInstructionSets() & kWide, hwy::SupportedTargets() & kWide);
}

TEST(NoOp, TouchesNothing) {
  int64_t cell = 7;
  auto* const target = reinterpret_cast<std::byte*>(&cell);
  Reduce(Op::kNoOp, ElementType::kInt64, target, nullptr, 1);
  ReduceOne(Op::kNoOp, ElementType::kInt64, target, nullptr);
  ReduceSweep(Op::kNoOp, ElementType::kInt64, target, {0, 8, 1, 0, nullptr}, nullptr);
  EXPECT_EQ(cell, 7);
}

template <typename T>
void CheckConversions(const HalfFormat& format) {
  for (uint32_t bits = 0; bits <= 0xffff; ++bits) {
    const auto half = std::bit_cast<T>(static_cast<uint16_t>(bits));
    const auto wide = static_cast<float>(half);
    ASSERT_TRUE(Same(wide, format.Value(half.bits))) << bits;
    // The value, the tie with its successor, and the floats on both sides of that tie.
    const Real gap = wide - format.Value(static_cast<uint16_t>(bits - 1));
    const auto tie = static_cast<float>(wide + gap / 2);
    for (const float value : {wide, tie, std::nextafter(tie, 0.0F), std::nextafter(tie, 2 * tie)}) {
      ASSERT_TRUE(Same(format.Value(T(value).bits), format.Round(value))) << value;
    }
  }
  for (const uint32_t nan : {0x7f800001U, 0x7fffffffU, 0xffffffffU}) {
    EXPECT_TRUE(std::isnan(format.Value(T(std::bit_cast<float>(nan)).bits)));
  }
}

TEST(Half, Float16ConvertsEveryValue) { CheckConversions<Float16>(kFloat16); }
TEST(Half, BFloat16ConvertsEveryValue) { CheckConversions<BFloat16>(kBFloat16); }

template <size_t... kIndices>
constexpr bool TypesRoundTrip(std::index_sequence<kIndices...> /*indices*/) {
  return ((kElementTypeOf<CppType<ElementType{kIndices}>> == ElementType{kIndices} &&
           sizeof(CppType<ElementType{kIndices}>) == SizeOf(ElementType{kIndices})) &&
          ...);
}
static_assert(TypesRoundTrip(std::make_index_sequence<kElementTypeCount>()));
static_assert(kElementTypeOf<long long> == ElementType::kInt64);
static_assert(kElementTypeOf<const unsigned long long> == ElementType::kUint64);
static_assert(kElementTypeOf<char16_t> == ElementType::kUint16);
static_assert(IsInteger(kElementTypeOf<char>));
static_assert(kElementTypeOf<Located<long long>> == ElementType::kLongInt);
static_assert(!Element<int*> && !Element<Located<char>> && !Element<std::string> && !Element<void>);

}  // namespace
}  // namespace osc::accumulate
