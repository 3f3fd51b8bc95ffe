#include "transport/regions.h"

#include <algorithm>
#include <map>
#include <random>
#include <vector>

#include "gtest/gtest.h"
#include "transport/error.h"
#include "transport/layout/pattern.h"

namespace osc::transport {
namespace {

// What is attached, byte by byte.
class Model {
 public:
  explicit Model(uint64_t bytes) : taken_(bytes) {}

  bool Attach(uint64_t address, uint64_t size) {
    for (const auto& [begin, length] : sizes_) {
      const bool starts_inside = begin <= address ? address < begin + std::max<uint64_t>(length, 1)
                                                  : begin < address + size;
      if (starts_inside) return false;
    }
    sizes_[address] = size;
    std::fill_n(&taken_[address], size, 1);
    return true;
  }
  bool Detach(uint64_t address) {
    const auto node = sizes_.extract(address);
    if (node) std::fill_n(&taken_[address], node.mapped(), 0);
    return !node.empty();
  }
  bool Covers(uint64_t address, uint64_t size) const {
    return std::count(&taken_[address], &taken_[address + size], 0) == 0;
  }

 private:
  std::map<uint64_t, uint64_t> sizes_;
  std::vector<char> taken_;
};

// Addresses recur, with other sizes, and long runs of detaches leave many slots vacant.
TEST(Regions, AgreeWithAModelUnderChurn) {
  for (const uint64_t places : {8U, 300U}) {
    std::mt19937_64 random(places);
    Regions regions;
    Model model(4 * places + 32);
    int covered = 0;
    for (int step = 0; step < 20'000; ++step) {
      const uint64_t address = 4 * (random() % places) + (random() % 8 == 0 ? 1 : 0);
      const uint64_t size = random() % 2 == 0 ? 4 : random() % 14;
      if (random() % 10 < (step / 2000 % 2 == 0 ? 8U : 1U)) {
        const absl::Status status = regions.Attach(address, size);
        ASSERT_EQ(ErrorClassOf(status),
                  model.Attach(address, size) ? ErrorClass::kSuccess : ErrorClass::kRmaAttach)
            << "step " << step;
      } else {
        ASSERT_EQ(regions.Detach(address).ok(), model.Detach(address)) << "step " << step;
      }
      const uint64_t from = random() % (4 * places);
      const uint64_t length = 1 + random() % 9;
      ASSERT_EQ(regions.Cover(from, Pattern::Bytes(length)), model.Covers(from, length))
          << "step " << step;
      covered += model.Covers(from, length) ? 1 : 0;
    }
    EXPECT_GT(covered, 1000);
  }
}

}  // namespace
}  // namespace osc::transport
