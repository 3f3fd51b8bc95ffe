#include <gtest/gtest.h>

#include <cstdlib>
#include <utility>

#include "osc/osc.h"

TEST(Ring, PassesAValueOnTheExpectedRoute) {
  const auto world = osc::World::Join();
  ASSERT_TRUE(world.ok()) << world.status();
  auto window = osc::Window<int>::Allocate(*world, 1);
  ASSERT_TRUE(window.ok()) << window.status();
  EXPECT_EQ(window->hints().at("osc_transport"), std::getenv("EXPECTED_ROUTE"));

  const int next = (world->rank() + 1) % world->size();
  auto epoch = window->Fence();
  ASSERT_TRUE(epoch.ok()) << epoch.status();
  epoch->Put(next, 0, 100 + next);
  ASSERT_EQ(std::move(*epoch).Close(), absl::OkStatus());
  EXPECT_EQ(window->local()[0], 100 + world->rank());
  EXPECT_EQ(std::move(*window).Free(), absl::OkStatus());
}
