// A shape on the wire, in 64-bit little-endian words: the number of runs, the number of dimensions
// and the common run length (0 if there is none); each run's offset, followed by its length unless
// that is common; and each dimension's count and stride, innermost first.

#include <bit>
#include <cstring>
#include <string>
#include <utility>

#include "transport/error.h"
#include "transport/layout/details.h"
#include "transport/layout/shape.h"

namespace osc::transport {
namespace {

static_assert(std::endian::native == std::endian::little);

constexpr size_t kWord = sizeof(uint64_t);
constexpr size_t kHeaderWords = 3;

size_t EncodedSize(size_t runs, size_t dimensions, uint64_t common_length) {
  return kWord * (kHeaderWords + runs * (common_length == 0 ? 2 : 1) + 2 * dimensions);
}

std::string EncodeDetails(const Shape::Details& details) {
  std::string encoded(EncodedSize(details.runs(), details.dimensions.size(), details.common_length),
                      '\0');
  auto write = [next = encoded.data()](auto word) mutable {
    static_assert(sizeof(word) == kWord);
    std::memcpy(std::exchange(next, next + kWord), &word, kWord);
  };
  write(details.runs());
  write(details.dimensions.size());
  write(details.common_length);
  const std::span<const int64_t> offsets = details.offsets;
  const bool ragged = details.common_length == 0;
  for (size_t run = 0; run < offsets.size(); ++run) {
    write(offsets[run]);
    if (ragged) write(details.length(run));
  }
  for (const Dimension& dimension : details.dimensions) {
    write(dimension.count);
    write(dimension.stride);
  }
  return encoded;
}

absl::Status Malformed(const std::string& cause) {
  return Error(ErrorClass::kType, "malformed layout: " + cause);
}

}  // namespace

std::string Shape::Encode() const {
  if (!contiguous()) return EncodeDetails(*details_);
  Details details;
  if (size_ != 0) details.AddRun(data_begin_, size_);
  return EncodeDetails(details);
}

absl::StatusOr<Shape> Shape::Decode(std::span<const std::byte> encoded) {
  if (encoded.size() < kHeaderWords * kWord) return Malformed("the header is cut short");
  auto next_word = [next = encoded.data()]() mutable {
    uint64_t word = 0;
    std::memcpy(&word, std::exchange(next, next + kWord), kWord);
    return word;
  };
  const uint64_t runs = next_word();
  const uint64_t dimensions = next_word();
  const uint64_t common_length = next_word();
  if (runs > kMaxRuns || dimensions > kMaxDimensions) {
    return Malformed("too many runs or dimensions");
  }
  if (encoded.size() != EncodedSize(runs, dimensions, common_length)) {
    return Malformed("its length disagrees with its header");
  }

  Details details;
  const auto run_at = [&](size_t /*i*/, int64_t& offset, uint64_t& length) {
    offset = static_cast<int64_t>(next_word());
    length = common_length == 0 ? next_word() : common_length;
    return length != 0;
  };
  if (!details.AddRuns(runs, run_at)) return Malformed("a run is empty or overflows 64 bits");
  for (uint64_t dimension = 0; dimension < dimensions; ++dimension) {
    const uint64_t count = next_word();
    if (count == 0) return Malformed("a dimension is empty");
    details.dimensions.push_back({count, static_cast<int64_t>(next_word())});
  }
  return Make(std::move(details));
}

}  // namespace osc::transport
