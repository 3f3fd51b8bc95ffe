#include "transport/copy.h"

#include <cstdint>
#include <cstring>
#include <numeric>
#include <vector>

#include "gtest/gtest.h"

namespace osc::transport {
namespace {

TEST(CopyBytes, EqualsMemmoveAtEveryDistanceWithinAPage) {
  constexpr ptrdiff_t kFrom = 1'100'000;
  std::vector<uint32_t> start(830'000);
  std::iota(start.begin(), start.end(), 0);
  for (const size_t size : {0U, 4U, 8U, 2048U, 2049U, 4100U, 12'289U, 270'001U, 1'050'001U}) {
    for (const ptrdiff_t pages : {-260, -4, -1, 0, 1, 4, 260}) {
      for (const ptrdiff_t within : {-1, 0, 1, 16, 31, 32}) {
        const auto after = [&](auto copy) {
          std::vector<uint32_t> memory = start;
          std::byte* const from = reinterpret_cast<std::byte*>(memory.data()) + kFrom;
          copy(from + 4096 * pages + within, from, size);
          return memory;
        };
        ASSERT_TRUE(after(CopyBytes) == after(std::memmove))
            << size << " " << pages << " " << within;
      }
    }
  }
}

}  // namespace
}  // namespace osc::transport
