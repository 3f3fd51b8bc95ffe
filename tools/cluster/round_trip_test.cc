// Counts the messages that two ranks exchange over TCP.
#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <functional>
#include <optional>

#include "osc/osc.h"

namespace osc {
namespace {

using Epoch = LockEpoch<int64_t>;

constexpr size_t kCells = 1000;
constexpr uint64_t kRepeats = 20;

class RoundTrips : public testing::Test {
 protected:
  void SetUp() override {
    setenv("OSC_TRANSPORT", "tcp", 1);
    // The progress thread would send a batch early whenever this thread lost its core.
    setenv("OSC_PROGRESS", "off", 1);
    world_ = World::Join().value();
    window_ = Window<int64_t>::Allocate(*world_, kCells).value();
    std::ranges::fill(window_->local(), 0);
  }
  void TearDown() override { EXPECT_EQ(std::move(*window_).Free(), absl::OkStatus()); }

  // Rank 0 repeats `step` while rank 1 serves it.
  void ExpectOneMessageEachWay(const std::function<void()>& step) {
    const uint64_t before = world_->messages_sent();
    ASSERT_EQ(world_->Barrier(), absl::OkStatus());
    for (uint64_t i = 0; i < kRepeats && world_->rank() == 0; ++i) step();
    ASSERT_EQ(world_->Barrier(), absl::OkStatus());
    // A barrier's message may travel alone or with another.
    EXPECT_GE(world_->messages_sent() - before, kRepeats);
    EXPECT_LE(world_->messages_sent() - before, kRepeats + 2);
    // Keeps rank 0's next request out of a slow rank 1's count.
    ASSERT_EQ(world_->Barrier(), absl::OkStatus());
  }

  void ExpectOneRoundTripPerEpoch(LockType type, const std::function<void(Epoch&)>& body) {
    ExpectOneMessageEachWay([&] {
      Epoch epoch = window_->Lock(type, 1).value();
      body(epoch);
      EXPECT_EQ(std::move(epoch).Close(), absl::OkStatus());
    });
  }

  std::optional<World> world_;
  std::optional<Window<int64_t>> window_;
};

TEST_F(RoundTrips, OneForLockOperationUnlock) {
  for (const LockType type : {LockType::kShared, LockType::kExclusive}) {
    int64_t old = -1;
    ExpectOneRoundTripPerEpoch(type, [](Epoch& epoch) { epoch.Put(1, 0, 7); });
    ExpectOneRoundTripPerEpoch(type, [](Epoch& epoch) { epoch.Accumulate(1, 0, 1, kSum); });
    ExpectOneRoundTripPerEpoch(type, [&](Epoch& epoch) { epoch.FetchAndOp(1, 0, 1, old, kSum); });
    ExpectOneRoundTripPerEpoch(
        type, [&](Epoch& epoch) { epoch.CompareAndSwap(1, 0, 7 + 2 * kRepeats, 9, old); });
    ExpectOneRoundTripPerEpoch(type, [&](Epoch& epoch) { epoch.Get(1, 0, old); });
    EXPECT_EQ(old, world_->rank() == 0 ? 9 : -1);
  }
}

TEST_F(RoundTrips, OneForAnEpochOfScatteredOperations) {
  std::array<int64_t, 100> values{};
  ExpectOneRoundTripPerEpoch(LockType::kExclusive, [&](Epoch& epoch) {
    for (size_t i = 0; i < values.size(); ++i) {
      epoch.Put(1, 7 * i + 1, 5);
      epoch.Get(1, 7 * i, values[i]);
    }
  });
}

TEST_F(RoundTrips, OneForAnOperationAndItsFlush) {
  Epoch epoch = window_->LockAll().value();
  ExpectOneMessageEachWay([&] {
    epoch.Put(1, 0, 1);
    EXPECT_EQ(epoch.Flush(1), absl::OkStatus());
  });
  EXPECT_EQ(std::move(epoch).Close(), absl::OkStatus());
}

TEST_F(RoundTrips, OneForLockAllOperationUnlockAll) {
  ExpectOneMessageEachWay([&] {
    Epoch epoch = window_->LockAll().value();
    epoch.Put(1, 0, 1);
    EXPECT_EQ(std::move(epoch).Close(), absl::OkStatus());
  });
}

}  // namespace
}  // namespace osc
