// Feeds Shape::Decode. What it accepts must encode back to the same shape, and stay within the
// bounds that it states, since the target's range check relies on them.
#include <algorithm>
#include <array>
#include <cstdint>
#include <vector>

#include "reliability/fuzz/coverage.h"
#include "reliability/fuzz/seeds.h"
#include "transport/layout/pattern.h"
#include "transport/layout/shape.h"

namespace osc::reliability {
namespace {

using transport::Pattern;
using transport::Shape;

constexpr uint64_t kPiece = 512;
constexpr uint64_t kLargestBuffer = 1 << 16;

void CheckPiece(const Pattern& pattern, uint64_t position) {
  const uint64_t size = std::min(kPiece, pattern.size - position);
  uint64_t visited = 0;
  ForEachSweep(pattern, position, size, [&](const transport::Sweep& sweep) {
    for (uint64_t i = 0; i < sweep.count; ++i, visited += sweep.length) {
      const auto offset = static_cast<int64_t>(sweep.OffsetOf(i));
      Require(offset >= pattern.begin && offset <= pattern.end - static_cast<int64_t>(sweep.length),
              "each run lies within the bounds");
    }
  });
  Require(visited == size, "the runs add up to the piece");
  const uint64_t span = static_cast<uint64_t>(pattern.end) - static_cast<uint64_t>(pattern.begin);
  if (span > kLargestBuffer) return;
  // Of exactly this size, so that ASan sees any access beyond it.
  std::vector<std::byte> memory(span);
  std::vector<std::byte> packed(size);
  std::byte* const base =
      transport::Displace(memory.data(), 0 - static_cast<uint64_t>(pattern.begin));
  Pack(pattern, base, position, packed);
  Unpack(pattern, base, position, packed);
}

void Check(std::span<const std::byte> input) {
  const CountCoverage counted;
  const absl::StatusOr<Shape> shape = Shape::Decode(input);
  if (!shape.ok()) return;
  const std::string encoded = shape->Encode();
  const absl::StatusOr<Shape> again = Shape::Decode(std::as_bytes(std::span(encoded)));
  Require(again.ok() && again->size() == shape->size() &&
              again->data_begin() == shape->data_begin() && again->data_end() == shape->data_end(),
          "a shape survives encoding");
  for (const uint64_t count : std::array<uint64_t, 3>{1, 3, 1ULL << 40}) {
    const absl::StatusOr<Pattern> pattern = Pattern::Of(*shape, count);
    if (!pattern.ok() || pattern->size == 0) continue;
    for (const uint64_t position : {uint64_t{0}, pattern->size / 3, pattern->size - 1}) {
      CheckPiece(*pattern, position);
    }
  }
}

void SaveSeeds() {
  const Shape word = Shape::Bytes(8);
  const Shape column = Shape::Strided(5, 1, 24, word).value();
  const std::array<Shape::Block, 3> uneven = {{{0, 1, &word}, {40, 3, &word}, {-64, 2, &word}}};
  const std::array<Shape::Block, 3> even = {{{0, 1, &word}, {40, 1, &word}, {16, 1, &word}}};
  for (const Shape& shape :
       {word, column, Shape::Blocks(uneven).value(), Shape::Blocks(even).value()}) {
    SaveSeed(shape.Encode());
    SaveSeed(Shape::Strided(3, 2, -1000, shape).value().Encode());
  }
}

}  // namespace
}  // namespace osc::reliability

extern "C" int LLVMFuzzerInitialize(int* /*argc*/, char*** /*argv*/) {
  if (osc::reliability::WantsSeeds()) osc::reliability::SaveSeeds();
  return 0;
}

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  osc::reliability::Check(std::as_bytes(std::span(data, size)));
  return 0;
}
