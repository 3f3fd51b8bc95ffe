// Fails on demand, for oscrun_test.sh.
#include <gtest/gtest.h>
#include <unistd.h>

#include "transport/bootstrap/bootstrap.h"

namespace {

int Rank() { return osc::LauncherBootstrap()->rank; }

TEST(Sample, Passes) { EXPECT_GE(Rank(), 0); }

TEST(Sample, RankOneFails) { EXPECT_NE(Rank(), 1); }

TEST(Sample, RankOneLeavesTheOthersWaiting) {
  ASSERT_NE(Rank(), 1);
  pause();
}

TEST(Sample, Gathers) {
  const auto all = osc::LauncherBootstrap()->all_gather("");
  EXPECT_TRUE(all.ok()) << all.status();
}

}  // namespace
