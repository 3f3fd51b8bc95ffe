#include "conformance/model/elements.h"

#include <algorithm>
#include <array>
#include <cfloat>
#include <cmath>
#include <cstdio>
#include <cstring>
#include <functional>

namespace osc::conformance {
namespace {

enum class Kind : uint8_t { kNone, kBool, kSigned, kUnsigned, kHalf, kBrain, kReal };

struct Scalar {
  Kind kind = Kind::kNone;
  size_t size = 0;
  bool whole() const { return kind <= Kind::kUnsigned; }
};

// A number and perhaps a second: an imaginary part or a location. The second starts half way.
struct Format {
  Scalar first;
  Scalar second = {};
  size_t half() const { return std::max(first.size, second.size); }
  bool paired() const { return second.kind != Kind::kNone; }
};

const Format& FormatOf(Type type) {
  using enum Kind;
  constexpr Scalar kInt = {kSigned, 4}, kFloat = {kReal, 4}, kDouble = {kReal, 8};
  constexpr Scalar kLong = {kReal, sizeof(long double)};
  static constexpr auto kFormats = std::to_array<Format>({
      {{kUnsigned, 1}},
      {{kBool, 1}},
      {{kSigned, 1}},
      {{kUnsigned, 1}},
      {{kSigned, 2}},
      {{kUnsigned, 2}},
      {kInt},
      {{kUnsigned, 4}},
      {{kSigned, 8}},
      {{kUnsigned, 8}},
      {{kHalf, 2}},
      {{kBrain, 2}},
      {kFloat},
      {kDouble},
      {kLong},
      {kFloat, kFloat},
      {kDouble, kDouble},
      {kLong, kLong},
      {{kSigned, 2}, kInt},
      {kInt, kInt},
      {{kSigned, 8}, kInt},
      {kFloat, kInt},
      {kDouble, kInt},
      {kLong, kInt},
      {kFloat, kFloat},
      {kDouble, kDouble},
  });
  return kFormats[static_cast<size_t>(type - Type_MIN)];
}

bool IsComplex(Type type) { return type >= COMPLEX_FLOAT && type <= COMPLEX_LONG_DOUBLE; }

// x87 numbers fill only ten of their bytes.
size_t UsedBytes(Scalar scalar) {
  return scalar.size > sizeof(double) && LDBL_MANT_DIG == 64 ? 10 : scalar.size;
}

template <typename T>
T Load(const char* bytes) {
  T value;
  std::memcpy(&value, bytes, sizeof value);
  return value;
}

template <typename T>
void Store(char* bytes, T value) {
  std::memcpy(bytes, &value, sizeof value);
}

// Sign-extended if signed.
uint64_t LoadBits(Scalar scalar, const char* bytes) {
  const uint64_t bits = scalar.size == 1   ? Load<uint8_t>(bytes)
                        : scalar.size == 2 ? Load<uint16_t>(bytes)
                        : scalar.size == 4 ? Load<uint32_t>(bytes)
                                           : Load<uint64_t>(bytes);
  const uint64_t sign = scalar.kind == Kind::kSigned ? uint64_t{1} << (8 * scalar.size - 1) : 0;
  return (bits ^ sign) - sign;
}

void StoreBits(Scalar scalar, char* bytes, uint64_t bits) {
  if (scalar.kind == Kind::kBool) bits = bits != 0;
  if (scalar.size == 1) Store(bytes, static_cast<uint8_t>(bits));
  if (scalar.size == 2) Store(bytes, static_cast<uint16_t>(bits));
  if (scalar.size == 4) Store(bytes, static_cast<uint32_t>(bits));
  if (scalar.size == 8) Store(bytes, bits);
}

// The two 16-bit floating-point formats.
struct Narrow {
  explicit Narrow(Kind kind)
      : fraction_bits(kind == Kind::kHalf ? 10 : 7), bias(kind == Kind::kHalf ? 15 : 127) {}

  int infinity() const { return (2 * bias + 1) << fraction_bits; }

  double Decode(int bits) const {
    const int magnitude = bits & 0x7fff;
    const int exponent = std::max(magnitude >> fraction_bits, 1);
    const int significand = magnitude - ((exponent - 1) << fraction_bits);
    const double value = magnitude > infinity() ? NAN
                         : magnitude == infinity()
                             ? INFINITY
                             : std::ldexp(significand, exponent - bias - fraction_bits);
    return bits == magnitude ? value : -value;
  }

  // Rounds to nearest, ties to even.
  int Encode(double value) const {
    const int sign = std::signbit(value) ? 0x8000 : 0;
    if (value == 0) return sign;
    if (!std::isfinite(value)) return sign | infinity() | (std::isnan(value) ? 1 : 0);
    const int exponent = std::max(std::ilogb(value) + bias, 1);
    const double significand =
        std::rint(std::ldexp(std::abs(value), bias + fraction_bits - exponent));
    return sign |
           std::min(((exponent - 1) << fraction_bits) + static_cast<int>(significand), infinity());
  }

  int fraction_bits;
  int bias;
};

long double LoadNumber(Scalar scalar, const char* bytes) {
  if (scalar.kind == Kind::kSigned) return static_cast<int64_t>(LoadBits(scalar, bytes));
  if (scalar.whole()) return LoadBits(scalar, bytes);
  if (scalar.size == 2) return Narrow(scalar.kind).Decode(Load<uint16_t>(bytes));
  if (scalar.size == 4) return Load<float>(bytes);
  return scalar.size == 8 ? Load<double>(bytes) : Load<long double>(bytes);
}

void StoreNumber(Scalar scalar, char* bytes, long double value) {
  if (scalar.whole()) {
    StoreBits(scalar, bytes, static_cast<uint64_t>(static_cast<int64_t>(value)));
  } else if (scalar.size == 2) {
    Store(bytes, static_cast<uint16_t>(Narrow(scalar.kind).Encode(static_cast<double>(value))));
  } else if (scalar.size == 4) {
    Store(bytes, static_cast<float>(value));
  } else if (scalar.size == 8) {
    Store(bytes, static_cast<double>(value));
  } else {
    std::memcpy(bytes, &value, UsedBytes(scalar));
  }
}

// Zeroes are common for the logical operators' sake, and ties for the locating ones'.
void StoreRandom(Type type, char* element, uint64_t random) {
  const Format& format = FormatOf(type);
  const auto draw = [&](uint64_t choices) {
    random = Scramble(random);
    return static_cast<long double>(random % choices);
  };
  if (IsComplex(type)) {
    // Odd eighths and odd halves, so that no product has a zero whose sign could vary.
    StoreNumber(format.first, element, (2 * draw(16) - 15) / 8);
    StoreNumber(format.second, element + format.half(), (2 * draw(8) - 7) / 2);
  } else if (format.paired()) {
    StoreNumber(format.first, element, draw(5) - 2);
    StoreNumber(format.second, element + format.half(), draw(100));
  } else if (!format.first.whole()) {
    StoreNumber(format.first, element, (2 * draw(64) - 63) / 4);
  } else if (draw(4) == 0) {
    StoreBits(format.first, element, 0);
  } else if (format.first.kind == Kind::kSigned) {
    StoreNumber(format.first, element, draw(23) - 11);
  } else {
    StoreBits(format.first, element, Scramble(random));
  }
}

uint64_t CombineBits(Operator op, uint64_t a, uint64_t b) {
  switch (op) {
    case SUM:
      return a + b;
    case PRODUCT:
      return a * b;
    case LOGICAL_AND:
      return a != 0 && b != 0;
    case LOGICAL_OR:
      return a != 0 || b != 0;
    case LOGICAL_XOR:
      return (a != 0) != (b != 0);
    case BIT_AND:
      return a & b;
    case BIT_OR:
      return a | b;
    default:
      return a ^ b;
  }
}

bool OperandWins(const Format& format, Operator op, const char* cell, const char* operand) {
  const long double a = LoadNumber(format.first, cell), b = LoadNumber(format.first, operand);
  if (a == b && format.paired()) {
    return LoadNumber(format.second, operand + format.half()) <
           LoadNumber(format.second, cell + format.half());
  }
  return op == MINIMUM || op == MINLOC ? b < a : b > a;
}

}  // namespace

int64_t SizeOf(Type type) {
  const Format& format = FormatOf(type);
  return static_cast<int64_t>(format.half() * (format.paired() ? 2 : 1));
}

void Fill(Type type, char* elements, int64_t count, const Data& data) {
  // A prime, so that data which lands a power of two away does not match.
  constexpr int64_t kRandomPeriod = 509;
  if (count <= 0) return;
  const int64_t size = SizeOf(type);
  const int64_t period =
      std::min(count, data.values.empty() ? kRandomPeriod : std::ssize(data.values));
  std::memset(elements, 0, static_cast<size_t>(period * size));
  for (size_t i = 0; i < static_cast<size_t>(period); ++i) {
    char* element = elements + i * static_cast<size_t>(size);
    if (data.values.empty()) {
      StoreRandom(type, element, Scramble(data.seed) + i);
    } else {
      StoreNumber(FormatOf(type).first, element, static_cast<long double>(data.values[i]));
    }
  }
  for (int64_t done = period; done < count; done *= 2) {
    std::memcpy(elements + done * size, elements,
                static_cast<size_t>(std::min(done, count - done) * size));
  }
}

std::string Elements(Type type, int64_t count, const Data& data) {
  std::string elements(static_cast<size_t>(count * SizeOf(type)), '\0');
  Fill(type, elements.data(), count, data);
  return elements;
}

void Combine(Type type, Operator op, char* cell, const char* operand) {
  const Format& format = FormatOf(type);
  const bool selects = op == MINIMUM || op == MAXIMUM || op == MINLOC || op == MAXLOC;
  if (op == NO_OP || (selects && !OperandWins(format, op, cell, operand))) return;
  if (op == REPLACE || selects) {
    std::memcpy(cell, operand, static_cast<size_t>(SizeOf(type)));
  } else if (format.first.whole()) {
    StoreBits(format.first, cell,
              CombineBits(op, LoadBits(format.first, cell), LoadBits(format.first, operand)));
  } else if (IsComplex(type)) {
    const Scalar part = format.first;
    const long double a = LoadNumber(part, cell), b = LoadNumber(part, cell + part.size);
    const long double c = LoadNumber(part, operand), d = LoadNumber(part, operand + part.size);
    StoreNumber(part, cell, op == SUM ? a + c : a * c - b * d);
    StoreNumber(part, cell + part.size, op == SUM ? b + d : a * d + b * c);
  } else {
    const long double a = LoadNumber(format.first, cell), b = LoadNumber(format.first, operand);
    StoreNumber(format.first, cell, op == SUM ? a + b : a * b);
  }
}

void ClearPadding(Type type, std::string& elements) {
  const Format& format = FormatOf(type);
  const size_t half = format.half();
  const size_t first = UsedBytes(format.first);
  const size_t second = format.paired() ? UsedBytes(format.second) : first;
  if (first == half && second == half) return;
  for (size_t i = 0; i < elements.size() / half; ++i) {
    const size_t used = i % 2 == 0 ? first : second;
    std::memset(elements.data() + i * half + used, 0, half - used);
  }
}

std::string Describe(Type type, const char* element) {
  const auto print = [](Scalar scalar, const char* bytes) {
    std::array<char, 64> text{};
    std::snprintf(text.data(), text.size(), "%.20Lg", LoadNumber(scalar, bytes));
    return std::string(text.data());
  };
  const Format& format = FormatOf(type);
  if (!format.paired()) return print(format.first, element);
  return "(" + print(format.first, element) + ", " + print(format.second, element + format.half()) +
         ")";
}

uint64_t Digest(std::string_view bytes) { return std::hash<std::string_view>()(bytes); }

uint64_t Scramble(uint64_t x) {
  for (int round = 0; round < 3; ++round) {
    x = (x + 1) * 0x9e3779b97f4a7c15;
    x ^= x >> 31;
  }
  return x;
}

}  // namespace osc::conformance
