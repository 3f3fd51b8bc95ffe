#include "conformance/model/datatype.h"

#include <algorithm>
#include <utility>

namespace osc::conformance {
namespace {

int64_t SmallDivisor(int64_t count) {
  int64_t divisor = 9;
  while (count % divisor != 0 || (divisor == count && count > 1)) --divisor;
  return divisor;
}

Constructor Vector(int64_t count, int64_t block, int64_t stride) {
  return {.kind = Constructor::kVector, .count = count, .block = block, .stride = stride};
}

Constructor ShuffledRuns(int64_t count) {
  Constructor indexed = {.kind = Constructor::kIndexed};
  for (int64_t done = 0, i = 0; done < count; ++i) {
    const int64_t length = std::min(1 + i * i % 5, count - done);
    indexed.runs.push_back({done + i + 1, length});
    done += length;
    if (i % 2 == 1) std::swap(indexed.runs.back(), indexed.runs[indexed.runs.size() / 2 - 1]);
  }
  return indexed;
}

}  // namespace

Datatype Arrange(Arrangement arrangement, int64_t count) {
  const int64_t block = SmallDivisor(count);
  switch (arrangement) {
    case CONTIGUOUS:
      break;
    case DERIVED:
      return {{Vector(1, count, count)}, 1};
    case STRIDED:
      return {{Vector(count, 1, 2)}, 1};
    case BLOCKS:
      return {{Vector(count / block, block, block + 2)}, 1};
    case RESIZED:
      return {{{.kind = Constructor::kResized, .stride = 3}}, count};
    case INDEXED:
      return {{ShuffledRuns(count)}, 1};
    case REVERSED:
      return {{Vector(count, 1, -1), {.kind = Constructor::kIndexed, .runs = {{count - 1, 1}}}}, 1};
    case NESTED:
      return {{Vector(block, 1, 2), Vector(count / block, 1, 2 * block + 1)}, 1};
  }
  return {{}, count};
}

int64_t SpanOf(Arrangement arrangement, int64_t count) {
  if (arrangement == CONTIGUOUS || arrangement == DERIVED || arrangement == REVERSED) return count;
  return count * (arrangement == STRIDED || arrangement == INDEXED ? 2 : 3);
}

std::vector<int64_t> Positions(const Datatype& datatype) {
  std::vector<int64_t> positions = {0};
  int64_t extent = 1;
  const auto place = [&](const std::vector<Constructor::Run>& runs) {
    std::vector<int64_t> placed;
    for (const Constructor::Run& run : runs) {
      for (int64_t i = 0; i < run.length; ++i) {
        for (const int64_t inner : positions) placed.push_back(run.offset + i * extent + inner);
      }
    }
    positions = std::move(placed);
    if (positions.empty()) return;
    const auto [lowest, highest] = std::minmax_element(positions.begin(), positions.end());
    extent = *highest - *lowest + 1;
  };
  for (const Constructor& constructor : datatype.constructors) {
    if (constructor.kind == Constructor::kResized) {
      extent = constructor.stride;
      continue;
    }
    std::vector<Constructor::Run> runs = constructor.runs;
    for (int64_t i = 0; i < constructor.count; ++i) {
      runs.push_back({i * constructor.stride, constructor.block});
    }
    place(runs);
  }
  place({{0, datatype.repetitions}});
  return positions;
}

}  // namespace osc::conformance
