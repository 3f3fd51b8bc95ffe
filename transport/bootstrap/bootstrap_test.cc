#include "transport/bootstrap/bootstrap.h"

#include <gtest/gtest.h>

namespace osc {
namespace {

// Empty for rank 0, with zero bytes inside, and larger than a socket's buffer for later ranks.
std::string Contribution(int rank, int round) {
  return std::string(static_cast<size_t>(rank) * 100'000, static_cast<char>(round * rank));
}

TEST(LauncherBootstrap, GathersEveryRanksBytesEachTimeItIsCalled) {
  for (int round = 0; round < 3; ++round) {
    const auto bootstrap = LauncherBootstrap();
    ASSERT_TRUE(bootstrap.ok()) << bootstrap.status();
    const auto all = bootstrap->all_gather(Contribution(bootstrap->rank, round));
    ASSERT_TRUE(all.ok()) << all.status();
    ASSERT_EQ(all->size(), static_cast<size_t>(bootstrap->size));
    for (int rank = 0; rank < bootstrap->size; ++rank) {
      EXPECT_TRUE(all->at(static_cast<size_t>(rank)) == Contribution(rank, round)) << rank;
    }
  }
}

}  // namespace
}  // namespace osc
