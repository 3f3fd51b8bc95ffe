// A neighbour's own memory is reached through the ring or through the kernel, whichever has lately
// been faster. The count of messages tells which.
#include <sys/uio.h>
#include <unistd.h>

#include <atomic>
#include <cstdlib>
#include <functional>
#include <vector>

#include "osc/testing.h"
#include "reliability/forked_job.h"

namespace osc::reliability {
namespace {

constexpr int kRounds = 100;
constexpr int64_t kLastValue = -1;

// Rank 1 serves every few milliseconds, until the first cell holds kLastValue.
void WithSlowTarget(
    bool has_thread,
    const std::function<void(UntypedWindow&, const World&, bool has_kernel)>& body) {
  static const int kProbed = 1;
  RunJob(2, kShm, [&](ForkedRank& self) {
    if (self.rank() == 1 && !has_thread) setenv("OSC_PROGRESS", "off", /*replace=*/1);
    std::vector<int64_t> cells(8192);
    ASSERT_OK_AND_ASSIGN(auto window, UntypedWindow::Create(self.world(), cells.data(), 65536, 1));
    ASSERT_OK(window.LockAll());
    if (self.rank() == 0) {
      int copy = 0;
      const iovec here = {&copy, sizeof copy};
      const iovec there = {const_cast<int*>(&kProbed), sizeof copy};
      body(window, self.world(), process_vm_readv(self.pid_of(1), &here, 1, &there, 1, 0) > 0);
      ASSERT_OK(window.PutBytes(&kLastValue, sizeof kLastValue, 1, 0));
    }
    while (self.rank() == 1 && std::atomic_ref(cells[0]) != kLastValue) {
      usleep(2000);
      ASSERT_OK(window.Sync());
    }
    ASSERT_OK(window.UnlockAll());
    EXPECT_OK(window.Free());
  });
}

// Puts `count` values and gets them back, kRounds times. Returns how many puts sent no message.
template <typename Value>
int CountSilentPuts(UntypedWindow& window, const World& world, size_t count) {
  int silent = 0;
  for (Value round = 1; round <= kRounds; ++round) {
    const std::vector<Value> sent(count, round);
    std::vector<Value> fetched(count);
    const uint64_t before = world.messages_sent();
    EXPECT_OK(window.PutBytes(sent.data(), count * sizeof(Value), 1, 0));
    EXPECT_OK(window.Flush(1));
    silent += world.messages_sent() == before ? 1 : 0;
    EXPECT_OK(window.GetBytes(fetched.data(), count * sizeof(Value), 1, 0));
    EXPECT_OK(window.Flush(1));
    EXPECT_TRUE(fetched == sent) << "round " << round;
  }
  return silent;
}

TEST(WithoutProgressThread, WordsSpareATargetThatIsSlowToAnswer) {
  WithSlowTarget(false, [](UntypedWindow& window, const World& world, bool has_kernel) {
    const int silent = CountSilentPuts<int64_t>(window, world, 1);
    EXPECT_EQ(silent > kRounds / 2, has_kernel) << silent;
  });
}

TEST(WithoutProgressThread, LessThanAWordNeverTakesTheKernel) {
  WithSlowTarget(false, [](UntypedWindow& window, const World& world, bool /*has_kernel*/) {
    EXPECT_EQ(CountSilentPuts<int32_t>(window, world, 1), 0);
  });
}

TEST(WithoutProgressThread, LargeTransfersNeverWaitForTheTarget) {
  WithSlowTarget(false, [](UntypedWindow& window, const World& world, bool has_kernel) {
    EXPECT_EQ(CountSilentPuts<int64_t>(window, world, 8192), has_kernel ? kRounds : 0);
  });
}

TEST(WithProgressThread, LargeTransfersTryBothPaths) {
  WithSlowTarget(true, [](UntypedWindow& window, const World& world, bool has_kernel) {
    const int silent = CountSilentPuts<int64_t>(window, world, 8192);
    EXPECT_EQ(silent > 0, has_kernel);
    EXPECT_LT(silent, kRounds);
  });
}

}  // namespace
}  // namespace osc::reliability
