#include "benchmarks/worker/transfer_data.h"

#include <algorithm>
#include <limits>
#include <type_traits>

namespace osc::bench {
namespace {

// Calls body(Number()). A complex element is two numbers.
template <typename Body>
auto WithNumber(Type type, Body body) {
  if (type == Type::kUint8) return body(uint8_t());
  if (type == Type::kInt32) return body(uint32_t());
  if (type == Type::kInt64) return body(uint64_t());
  if (type == Type::kFloat) return body(float());
  return body(double());
}

size_t NumbersIn(Type type) { return type == Type::kComplex ? 2 : 1; }

// A multiple of 4 from 4 to 64.
template <typename Number>
Number Initial(size_t index) {
  return static_cast<Number>(static_cast<int>(4 + 4 * (Mix(index) >> 60)));
}

bool Counts(Call call) { return call == Call::kCompareAndSwap || call == Call::kIncrement; }

}  // namespace

// Calls visit(index in the window, index in the local buffers) for each number that a batch moves.
template <typename Visit>
void TransferData::ForEachNumber(Visit visit) const {
  const size_t width = NumbersIn(spec_.type);
  for (size_t call = 0; call < places_.size(); ++call) {
    size_t packed = 0;
    for (size_t block = 0; block < geometry_.starts.size(); ++block) {
      const auto start = static_cast<size_t>(geometry_.starts[block]);
      const auto length = static_cast<size_t>(geometry_.lengths[block]);
      const size_t remote = (static_cast<size_t>(places_[call]) + start) * width;
      const size_t local =
          (call * step_ / SizeOf(spec_.type) + (spec_.alike ? start : packed)) * width;
      for (size_t i = 0; i < length * width; ++i) visit(remote + i, local + i);
      packed += length;
    }
  }
}

// Addends are powers of two, so that floating-point sums are exact until they stop growing. Other
// operands exceed every initial value.
template <typename Number>
Number TransferData::Operand(size_t index) const {
  if (Counts(spec_.call)) return 1;
  const auto bits = static_cast<int>(Mix(~index) >> 59);
  const bool adds = spec_.call != Call::kPut && spec_.reduction == Reduction::kSum;
  return static_cast<Number>(adds ? 1 << (bits % 3) : 65 + bits);
}

template <typename Number>
Number TransferData::After(int64_t updates, size_t remote, size_t local) const {
  const Number initial = Initial<Number>(remote);
  if (updates == 0 || spec_.call == Call::kGet || spec_.reduction == Reduction::kNoOp) {
    return initial;
  }
  const Number operand = Operand<Number>(local);
  if (spec_.call == Call::kPut || spec_.reduction == Reduction::kReplace ||
      spec_.reduction == Reduction::kMax) {
    return operand;
  }
  const auto sum = static_cast<Number>(initial + static_cast<Number>(updates) * operand);
  if constexpr (std::is_integral_v<Number>) {
    if (spec_.reduction == Reduction::kSum) return sum;
    return updates % 2 == 0 ? initial : static_cast<Number>(initial ^ operand);
  } else {
    const double exact = initial + static_cast<double>(updates) * operand;
    const auto stall = static_cast<double>(uint64_t{1} << std::numeric_limits<Number>::digits);
    return static_cast<Number>(std::min(exact, stall * operand));
  }
}

TransferData::TransferData(const Spec& spec) : spec_(spec), geometry_(spec) {
  const int slots = spec.batch == 1 ? 1 : spec.batch * spec.stride;
  for (const int slot : Draw(spec.batch, slots)) {
    places_.push_back(spec.offset + int64_t{slot} * geometry_.extent);
  }
  cells_ = spec.offset + int64_t{slots} * geometry_.extent;
  step_ =
      static_cast<size_t>(spec.alike ? geometry_.extent : geometry_.elements) * SizeOf(spec.type);
  const size_t bytes = step_ * places_.size();
  const bool reads = spec.call != Call::kPut && spec.call != Call::kAccumulate;
  results_.resize(static_cast<size_t>(spec.threads));
  for (std::vector<std::byte>& result : results_) result.resize(reads ? bytes : 0);
  if (spec.call == Call::kGet) return;
  source_.resize(bytes);
  WithNumber(spec.type, [&]<typename Number>(Number) {
    auto* const numbers = reinterpret_cast<Number*>(source_.data());
    for (size_t i = 0; i < bytes / sizeof(Number); ++i) numbers[i] = Operand<Number>(i);
  });
}

void TransferData::Fill(std::byte* window) const {
  const size_t count = static_cast<size_t>(window_elements()) * NumbersIn(spec_.type);
  WithNumber(spec_.type, [&]<typename Number>(Number) {
    for (size_t i = 0; i < count; ++i) reinterpret_cast<Number*>(window)[i] = Initial<Number>(i);
  });
}

bool TransferData::CheckTarget(std::byte* window, int64_t updates) const {
  return WithNumber(spec_.type, [&]<typename Number>(Number) {
    auto* const numbers = reinterpret_cast<Number*>(window);
    bool right = true;
    ForEachNumber([&](size_t remote, size_t local) {
      right &= numbers[remote] == After<Number>(updates, remote, local);
      numbers[remote] = Initial<Number>(remote);
    });
    const size_t count = static_cast<size_t>(cells_) * NumbersIn(spec_.type);
    for (size_t i = 0; i < count; ++i) right &= numbers[i] == Initial<Number>(i);
    return right;
  });
}

bool TransferData::CheckResults(int64_t updates) const {
  if (spec_.call != Call::kGet && spec_.call != Call::kGetAccumulate) return true;
  // What a fetch returns among rivals depends on their order; the target's total still counts.
  if (spec_.call == Call::kGetAccumulate && (spec_.contended || spec_.threads > 1)) return true;
  return WithNumber(spec_.type, [&]<typename Number>(Number) {
    bool right = true;
    for (const std::vector<std::byte>& result : results_) {
      const auto* const numbers = reinterpret_cast<const Number*>(result.data());
      ForEachNumber([&](size_t remote, size_t local) {
        right &= numbers[local] == After<Number>(updates - 1, remote, local);
      });
    }
    return right;
  });
}

}  // namespace osc::bench
