// Checks shapes and their loops against a model that lists every byte, as MPI's type maps do.

#include <algorithm>
#include <cstring>
#include <limits>
#include <optional>
#include <random>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "gtest/gtest.h"
#include "transport/error.h"
#include "transport/layout/pattern.h"
#include "transport/layout/shape.h"

namespace osc::transport {
namespace {

using Bytes = std::vector<std::byte>;
using Offsets = std::vector<int64_t>;

constexpr int64_t kMax = std::numeric_limits<int64_t>::max();
constexpr int64_t kMin = std::numeric_limits<int64_t>::min();

std::pair<int64_t, int64_t> Hull(const Offsets& offsets) {
  if (offsets.empty()) return {0, 0};
  const auto [low, high] = std::minmax_element(offsets.begin(), offsets.end());
  return {*low, *high + 1};
}

struct TypeMap {
  std::pair<int64_t, int64_t> bounds() const { return markers.value_or(Hull(bytes)); }
  int64_t extent() const { return bounds().second - bounds().first; }

  void Append(int64_t offset, int64_t count, const TypeMap& part) {
    const int64_t extent = part.extent();
    for (int64_t i = 0; i < count; ++i, offset += extent) {
      for (const int64_t byte : part.bytes) bytes.push_back(offset + byte);
      if (!part.markers) continue;
      const std::pair moved = {offset + part.markers->first, offset + part.markers->second};
      const auto [lower, upper] = markers.value_or(moved);
      markers = {std::min(lower, moved.first), std::max(upper, moved.second)};
    }
  }

  Offsets bytes;
  std::optional<std::pair<int64_t, int64_t>> markers;
};

struct Sample {
  Offsets Repeated(int64_t count) const {
    TypeMap repeated;
    repeated.Append(0, count, map);
    return repeated.bytes;
  }

  Shape shape;
  TypeMap map;
};

// Random bytes around a base address.
struct Memory {
  std::byte* base() { return Displace(bytes.data(), -begin); }
  std::byte& operator[](int64_t offset) { return bytes[static_cast<size_t>(offset - begin)]; }

  int64_t begin;
  Bytes bytes;
};

Offsets Swept(const Pattern& pattern, uint64_t position, uint64_t size) {
  Offsets offsets;
  ForEachSweep(pattern, position, size, [&](const Sweep& sweep) {
    for (int64_t i = 0; std::cmp_less(i, sweep.count); ++i) {
      const int64_t run = sweep.offset + (sweep.offsets ? sweep.offsets[i] : i * sweep.stride);
      for (int64_t byte = 0; std::cmp_less(byte, sweep.length); ++byte)
        offsets.push_back(run + byte);
    }
  });
  return offsets;
}

size_t CountSweeps(const Shape& shape, uint64_t count = 1) {
  const Pattern pattern = Pattern::Of(shape, count).value();
  size_t sweeps = 0;
  ForEachSweep(pattern, 0, pattern.size, [&](const Sweep&) { ++sweeps; });
  return sweeps;
}

absl::StatusOr<Shape> Decode(const std::string& encoded) {
  return Shape::Decode(std::as_bytes(std::span(encoded)));
}

absl::StatusOr<Shape> DecodeWords(const Offsets& words) {
  return Shape::Decode(std::as_bytes(std::span(words)));
}

absl::StatusOr<Shape> At(const Offsets& offsets, const Shape& part) {
  std::vector<Shape::Block> blocks;
  for (const int64_t offset : offsets) blocks.push_back({offset, 1, &part});
  return Shape::Blocks(blocks);
}

class RandomShapes : public testing::Test {
 protected:
  int64_t Between(int64_t low, int64_t high) {
    return low + static_cast<int64_t>(random_() % static_cast<uint64_t>(high - low + 1));
  }
  uint64_t UpTo(uint64_t high) { return random_() % (high + 1); }
  int64_t Count() { return Between(0, 19) == 0 ? 0 : Between(1, 4); }

  Sample Leaf() {
    const int64_t size = Between(0, 3) == 0 ? Between(0, 40) : int64_t{1} << Between(0, 3);
    Sample sample = {Shape::Bytes(static_cast<uint64_t>(size)), {}};
    for (int64_t i = 0; i < size; ++i) sample.map.bytes.push_back(i);
    return sample;
  }

  Sample Strided(const Sample& inner) {
    const int64_t count = Count();
    const int64_t block = Count();
    const int64_t stride = Between(0, 1) ? Between(-60, 60) : Between(-1, 6) * inner.map.extent();
    Sample sample = {Shape::Strided(static_cast<uint64_t>(count), static_cast<uint64_t>(block),
                                    stride, inner.shape)
                         .value(),
                     {}};
    for (int64_t i = 0; i < count; ++i) sample.map.Append(i * stride, block, inner.map);
    return sample;
  }

  Sample Blocks(const std::vector<Sample>& parts) {
    Sample sample;
    std::vector<Shape::Block> blocks;
    const bool alike = Between(0, 1) == 0;
    const int64_t grain = Between(0, 1) == 0 ? 8 : 1;
    for (int64_t left = Between(0, 6); left > 0; --left) {
      const Sample& part = parts[alike ? 0 : UpTo(parts.size() - 1)];
      const int64_t offset = Between(-64 / grain, 64 / grain) * grain;
      const int64_t count = alike ? 1 : Count();
      blocks.push_back({offset, static_cast<uint64_t>(count), &part.shape});
      sample.map.Append(offset, count, part.map);
    }
    sample.shape = Shape::Blocks(blocks).value();
    return sample;
  }

  Sample Resized(Sample sample) {
    const int64_t lower = Between(-16, 16);
    const int64_t extent = Between(-16, 100);
    sample.shape = sample.shape.Resized(lower, extent).value();
    sample.map.markers = {lower, lower + extent};
    return sample;
  }

  Sample Any(int64_t depth) {
    if (depth == 0) return Leaf();
    const int64_t kind = Between(0, 4);
    if (kind == 0) return Resized(Any(depth - 1));
    return kind < 3 ? Strided(Any(depth - 1))
                    : Blocks({Any(depth - 1), Any(Between(0, depth - 1))});
  }

  Sample Any() {
    while (true) {
      Sample sample = Any(Between(0, 3));
      if (sample.map.bytes.size() < 1500) return sample;
    }
  }

  Memory Around(const Offsets& offsets) {
    const auto [begin, end] = Hull(offsets);
    Memory memory = {begin, Bytes(static_cast<size_t>(end - begin))};
    for (std::byte& byte : memory.bytes) byte = static_cast<std::byte>(random_());
    return memory;
  }

  void ExpectCopies(const Pattern& to, const Pattern& from) {
    const Offsets to_offsets = Swept(to, 0, to.size);
    const Offsets from_offsets = Swept(from, 0, from.size);
    Memory source = Around(from_offsets);
    Memory actual = Around(to_offsets);
    Memory expected = actual;
    for (size_t i = 0; i < from.size; ++i) expected[to_offsets[i]] = source[from_offsets[i]];
    Copy(to, actual.base(), from, source.base());
    ASSERT_TRUE(actual.bytes == expected.bytes);
  }

  std::mt19937_64 random_{2};
};

TEST_F(RandomShapes, HaveTheModelsSizeBoundsAndOrder) {
  for (int round = 0; round < 3000; ++round) {
    SCOPED_TRACE(round);
    const Sample sample = Any();
    const auto& [shape, map] = sample;
    ASSERT_EQ(shape.size(), map.bytes.size());
    ASSERT_EQ(shape.lower_bound(), map.bounds().first);
    ASSERT_EQ(shape.extent(), map.extent());
    ASSERT_EQ(std::pair(shape.data_begin(), shape.data_end()), Hull(map.bytes));

    const int64_t count = Count();
    const Offsets offsets = sample.Repeated(count);
    const Pattern pattern = Pattern::Of(shape, static_cast<uint64_t>(count)).value();
    ASSERT_EQ(std::pair(pattern.begin, pattern.end), Hull(offsets));
    ASSERT_EQ(Swept(pattern, 0, pattern.size), offsets);
    bool one_run = true;
    for (size_t i = 1; i < offsets.size(); ++i) {
      if (offsets[i] == offsets[i - 1] + 1) continue;
      one_run = false;
      ASSERT_EQ(i % shape.granule(), 0U);
    }
    ASSERT_EQ(pattern.contiguous(), one_run);
  }
}

TEST_F(RandomShapes, PackAndUnpackAnyPiece) {
  for (int round = 0; round < 2000; ++round) {
    SCOPED_TRACE(round);
    const Sample sample = Any();
    const int64_t count = Count();
    const Offsets offsets = sample.Repeated(count);
    const Pattern pattern = Pattern::Of(sample.shape, static_cast<uint64_t>(count)).value();
    const uint64_t position = UpTo(pattern.size);
    Bytes packed(UpTo(pattern.size - position));
    const auto piece = std::span(offsets).subspan(position, packed.size());
    ASSERT_EQ(Swept(pattern, position, packed.size()), Offsets(piece.begin(), piece.end()));

    Memory source = Around(offsets);
    Pack(pattern, source.base(), position, packed);
    Memory actual = Around(offsets);
    Memory expected = actual;
    for (size_t i = 0; i < piece.size(); ++i) {
      ASSERT_EQ(packed[i], source[piece[i]]);
      expected[piece[i]] = packed[i];
    }
    Unpack(pattern, actual.base(), position, packed);
    ASSERT_TRUE(actual.bytes == expected.bytes);
  }
}

TEST_F(RandomShapes, CopyBetweenAnyTwo) {
  for (int round = 0; round < 1500; ++round) {
    SCOPED_TRACE(round);
    const Shape from_shape = Any().shape;
    const Shape to_shape = round % 4 == 0 ? from_shape : Any().shape;
    if (to_shape.size() == 0) continue;
    const Pattern from = Pattern::Of(from_shape, round % 50 == 1 ? 40 : UpTo(3)).value();
    ASSERT_NO_FATAL_FAILURE(
        ExpectCopies(Pattern::Of(to_shape, from.size / to_shape.size() + 1).value(), from));
  }
}

TEST_F(RandomShapes, CopyRunsOfEveryLength) {
  for (uint64_t length = 1; length <= 270; ++length) {
    SCOPED_TRACE(length);
    const Shape run = Shape::Bytes(length);
    const Shape strided = Shape::Strided(5, 1, -300, run).value();
    const Shape listed = At({900, 0, 2000, 300, 1500}, run).value();
    const Shape ragged =
        Shape::Blocks(std::vector<Shape::Block>{{0, 2, &run}, {900, 3, &run}}).value();
    const std::vector<Pattern> patterns = {Pattern::Bytes(5 * length), *Pattern::Of(strided, 1),
                                           *Pattern::Of(listed, 1), *Pattern::Of(ragged, 1)};
    for (const Pattern& to : patterns) {
      for (const Pattern& from : patterns) ASSERT_NO_FATAL_FAILURE(ExpectCopies(to, from));
    }
  }
}

TEST_F(RandomShapes, LongDimensionsAroundShortRows) {
  for (int round = 0; round < 200; ++round) {
    SCOPED_TRACE(round);
    const Sample row = Any(Between(1, 2));
    if (row.map.bytes.empty() || row.map.bytes.size() > 40) continue;
    const int64_t rows = Between(50, 300);
    Sample sample = {Shape::Strided(static_cast<uint64_t>(rows), 1, -77, row.shape).value(), {}};
    for (int64_t i = 0; i < rows; ++i) sample.map.Append(i * -77, 1, row.map);
    const Offsets offsets = sample.Repeated(2);
    const Pattern pattern = Pattern::Of(sample.shape, 2).value();
    const auto position = static_cast<int64_t>(UpTo(pattern.size));
    ASSERT_EQ(Swept(pattern, 0, pattern.size), offsets);
    ASSERT_EQ(Swept(pattern, static_cast<uint64_t>(position),
                    pattern.size - static_cast<uint64_t>(position)),
              Offsets(offsets.begin() + position, offsets.end()));
    ASSERT_NO_FATAL_FAILURE(ExpectCopies(pattern, *Pattern::Of(row.shape, 100)));
  }
}

TEST_F(RandomShapes, SurviveEncoding) {
  for (int round = 0; round < 1000; ++round) {
    const Sample sample = Any();
    const Shape decoded = Decode(sample.shape.Encode()).value();
    ASSERT_EQ(Swept(*Pattern::Of(decoded, 1), 0, decoded.size()), sample.map.bytes) << round;
    ASSERT_EQ(decoded.extent(), decoded.data_end() - decoded.data_begin());
  }
}

TEST_F(RandomShapes, DamagedEncodingIsRefusedOrStaysWithinItsBounds) {
  const Offsets extremes = {0,    1,        -1,       2,        8,        kMax,
                            kMin, kMax - 8, kMin + 8, kMax / 2, kMin / 2, int64_t{1} << 32};
  int accepted = 0;
  for (int round = 0; round < 2000; ++round) {
    std::string encoded = Any(2).shape.Encode();
    EXPECT_FALSE(Decode(encoded.substr(0, UpTo(encoded.size() - 1))).ok());
    for (int64_t left = Between(1, 2); left > 0; --left) {
      std::memcpy(&encoded[8 * UpTo(encoded.size() / 8 - 1)], &extremes[UpTo(extremes.size() - 1)],
                  8);
    }
    const absl::StatusOr<Shape> shape = Decode(encoded);
    if (!shape.ok()) continue;
    ++accepted;
    const absl::StatusOr<Pattern> pattern = Pattern::Of(*shape, 1 + UpTo(1));
    if (!pattern.ok()) continue;
    const uint64_t size = std::min<uint64_t>(pattern->size, 64);
    for (const uint64_t position : {UpTo(pattern->size - size), pattern->size - size}) {
      for (const int64_t offset : Swept(*pattern, position, size)) {
        ASSERT_TRUE(offset >= pattern->begin && offset < pattern->end) << round;
      }
    }
  }
  EXPECT_GT(accepted, 200);
}

TEST(Shape, TryIndexedAgreesWithBlocks) {
  std::mt19937 random(1);
  const Shape inner = Shape::Bytes(4);
  for (int round = 0; round < 500; ++round) {
    Offsets counts(1 + random() % 6);
    Offsets displacements;
    std::vector<Shape::Block> blocks;
    for (int64_t& count : counts) {
      count = static_cast<int64_t>(random() % 3);
      displacements.push_back(static_cast<int64_t>(random() % 8) - 2);
      blocks.push_back({4 * displacements.back(), static_cast<uint64_t>(count), &inner});
    }
    const Shape quick = Shape::TryIndexed(counts, displacements, 4, inner).value();
    const Shape general = Shape::Blocks(blocks).value();
    ASSERT_EQ(quick.Encode(), general.Encode()) << round;
    ASSERT_EQ(quick.lower_bound(), general.lower_bound()) << round;
    ASSERT_EQ(quick.extent(), general.extent()) << round;
  }
  EXPECT_FALSE(Shape::TryIndexed(Offsets{-1}, Offsets{0}, 1, inner));
  EXPECT_FALSE(Shape::TryIndexed(Offsets{1}, Offsets{kMax}, 1, inner));
  EXPECT_FALSE(Shape::TryIndexed(Offsets{1}, Offsets{kMin, kMax - 4}, 1, inner));
  EXPECT_FALSE(Shape::TryIndexed(Offsets{1}, Offsets{0}, 1, inner.Resized(0, 8).value()));
}

TEST(Shape, DecodeRefusesImpossibleContents) {
  ASSERT_TRUE(DecodeWords({1, 1, 8, /*run*/ 0, /*dimension*/ 3, 16}).ok());
  for (const Offsets& words : std::vector<Offsets>{{1, 1, 8, 0, 0, 16},
                                                   {1, 1, 8, 0, -1, 0},
                                                   {1, 1, 8, 0, 3, kMax},
                                                   {1, 0, 0, 0, 0},
                                                   {1, 0, 8, kMax},
                                                   {2, 0, 8, kMin, kMax - 8},
                                                   {int64_t{1} << 61, 0, 8},
                                                   {0, 0, 0, 0}}) {
    EXPECT_EQ(ErrorClassOf(DecodeWords(words).status()), ErrorClass::kType)
        << testing::PrintToString(words);
  }
}

TEST(Shape, IsNormalised) {
  const Shape word = Shape::Bytes(8);
  EXPECT_TRUE(At({8, 16, 24}, word)->contiguous());
  const Shape column = Shape::Strided(4, 1, 32, word).value();
  EXPECT_EQ(At({0, 32, 64, 96}, word)->Encode(), column.Encode());
  EXPECT_EQ(Shape::Strided(5, 1, 128, column)->Encode(), Shape::Strided(20, 1, 32, word)->Encode());
  EXPECT_EQ(At({0, 32, 64, 96, 500, 532, 564, 596}, word)->Encode(),
            Shape::Strided(2, 1, 500, column)->Encode());
  EXPECT_EQ(CountSweeps(*column.Resized(0, 128), 1000), 1U);
  EXPECT_EQ(CountSweeps(*word.Resized(0, 16), 1000), 1U);
  EXPECT_EQ(CountSweeps(*At({40, 0, 90, 20}, word)), 1U);
}

TEST(Shape, IdsAreUniqueAndKeptByResized) {
  std::set<uint64_t> ids;
  for (int64_t stride = 9; stride < 19; ++stride) {
    const Shape shape = Shape::Strided(2, 1, stride, Shape::Bytes(8)).value();
    EXPECT_TRUE(ids.insert(shape.id()).second);
    EXPECT_EQ(shape.Resized(0, 100)->id(), shape.id());
  }
}

TEST(Shape, HugeShapesCostNothingAndSeekDirectly) {
  const Shape row = Shape::Strided(1 << 20, 1, 16, Shape::Bytes(8)).value();
  const Shape plane = Shape::Strided(1 << 30, 1, 1 << 25, row).value();
  const Pattern pattern = Pattern::Of(plane, 4).value();
  EXPECT_EQ(pattern.size, uint64_t{1} << 55);
  EXPECT_EQ(Swept(pattern, pattern.size - 1, 1), Offsets{pattern.end - 1});
  EXPECT_EQ(ErrorClassOf(At({0, 1, 5}, plane).status()), ErrorClass::kType) << "too many runs";
}

TEST(Shape, RefusesOverflow) {
  const Shape word = Shape::Bytes(8);
  const Shape wide = word.Resized(0, kMax).value();
  for (const auto& shape : {Shape::Strided(1ULL << 61, 1, 0, word),
                            Shape::Strided(1, ~0ULL, 0, word), Shape::Strided(3, 1, kMax / 2, word),
                            Shape::Strided(3, 1, kMin, word), Shape::Strided(1, 2, 0, wide),
                            Shape::Strided(1, 1, 0, Shape::Bytes(~0ULL)), At({kMax - 7}, word),
                            At({kMin, 0, kMax - 8}, word), At({1}, wide), word.Resized(1, kMax)}) {
    EXPECT_EQ(ErrorClassOf(shape.status()), ErrorClass::kType);
  }
  for (const auto& pattern : {Pattern::Of(word, 1ULL << 60), Pattern::Of(word, ~0ULL),
                              Pattern::Of(wide, 2), Pattern::Of(Shape::Bytes(~0ULL), 1)}) {
    EXPECT_EQ(ErrorClassOf(pattern.status()), ErrorClass::kCount);
  }
  EXPECT_EQ(Shape::Strided(0, ~0ULL, kMax, wide)->size(), 0U);
}

TEST(Pattern, OffsetsMayBeAddresses) {
  Offsets cells = {1, 2, 3, 4, 5};
  const auto address = [&](size_t i) { return reinterpret_cast<int64_t>(&cells[i]); };
  for (const Offsets& addresses : {Offsets{address(4)}, Offsets{address(4), address(0)},
                                   Offsets{address(4), address(0), address(3)}}) {
    const Shape shape = At(addresses, Shape::Bytes(8)).value();
    const Pattern pattern = Pattern::Of(shape, 1).value();
    Offsets packed(addresses.size());
    Pack(pattern, nullptr, 0, std::as_writable_bytes(std::span(packed)));
    EXPECT_EQ(packed[0], cells[4]);
    const int64_t next = ++packed[0];
    Unpack(pattern, nullptr, 0, std::as_bytes(std::span(packed)));
    EXPECT_EQ(cells[4], next);
  }
  Copy(Pattern(), nullptr, Pattern(), nullptr);
}

}  // namespace
}  // namespace osc::transport
