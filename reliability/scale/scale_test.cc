// What a rank's synchronization and memory cost as the job grows, by counts. Rank 0 prints them.
#include <malloc.h>
#include <sys/stat.h>

#include <array>
#include <bit>
#include <filesystem>
#include <fstream>
#include <iostream>
#include <thread>

#include "osc/testing.h"
#include "reliability/workload.h"
#include "transport/engine.h"

namespace osc::reliability {
namespace {

constexpr int64_t kKiB = 1024;

struct Holdings {
  int64_t sockets = 0;
  // Pages of this process's own shared files, whoever has touched them.
  int64_t shared_bytes = 0;
};

Holdings Inspect() {
  Holdings holdings;
  for (const auto& entry : std::filesystem::directory_iterator("/proc/self/fd")) {
    std::error_code gone;
    const std::string name = std::filesystem::read_symlink(entry, gone);
    holdings.sockets += name.starts_with("socket:") ? 1 : 0;
    if (struct stat facts{};
        name.starts_with("/memfd:osc") && stat(entry.path().c_str(), &facts) == 0) {
      holdings.shared_bytes += facts.st_blocks * 512;
    }
  }
  return holdings;
}

int64_t StatusBytes(const std::string& label) {
  std::ifstream status("/proc/self/status");
  for (std::string word; status >> word && word != label;) {
  }
  int64_t kibibytes = -1;
  status >> kibibytes;
  EXPECT_GE(kibibytes, 0) << label;
  return kibibytes * kKiB;
}

// All that is not the program's files: heap, stacks, page tables, rings and the shared heap.
int64_t Footprint() {
  return StatusBytes("RssAnon:") + StatusBytes("VmPTE:") + Inspect().shared_bytes;
}

int64_t HeapInUse() {
  const struct mallinfo2 heap = mallinfo2();
  return static_cast<int64_t>(heap.uordblks + heap.hblkhd);
}

class Scale : public JobTest {
 protected:
  void SetUp() override {
    // This kind takes messages on every transport.
    cells_.resize(1024);
    ASSERT_OK_AND_ASSIGN(window_, UntypedWindow::Create(world(), cells_.data(), 8 * 1024, 8));
  }
  void TearDown() override { EXPECT_OK(window().Free()); }
  UntypedWindow& window() { return window_.value(); }

  static int64_t Rounds() { return std::bit_width(static_cast<unsigned>(size() - 1)); }

  // Sends nothing through osc.
  static void Meet() { ASSERT_OK(LauncherBootstrap().value().all_gather("").status()); }

  // Returns the most that any rank has.
  static int64_t Report(const char* what, int64_t mine) {
    int64_t most = 0;
    const auto all = LauncherBootstrap().value().all_gather(std::to_string(mine));
    for (const std::string& each : all.value()) most = std::max<int64_t>(most, std::stoll(each));
    if (rank() == 0) std::cout << size() << " ranks, " << what << ": " << most << "\n";
    return most;
  }

  // What this rank sends, as origin and as target, while all ranks make the calls. The queue of a
  // link may leave in parts, but these calls queue too little for that.
  static int64_t MessagesFor(const std::function<void()>& calls) {
    Meet();
    const uint64_t before = world().messages_sent();
    Meet();
    calls();
    Meet();
    const uint64_t after = world().messages_sent();
    Meet();
    return static_cast<int64_t>(after - before);
  }

  void PutRight() { ASSERT_OK(window().PutBytes(&kOne, sizeof kOne, right(), 0)); }

  static constexpr int64_t kOne = 1;
  std::vector<int64_t> cells_;
  std::optional<UntypedWindow> window_;
};

TEST_F(Scale, FenceTakesOneMessageARound) {
  ASSERT_OK(window().Fence());
  const int64_t messages = MessagesFor([&] { ASSERT_OK(window().Fence(kNoSucceed)); });
  EXPECT_LE(Report("messages for a fence", messages), Rounds());
  // Also a listener and the launcher's.
  EXPECT_LE(Report("sockets", Inspect().sockets), 2 * Rounds() + 2);
}

TEST_F(Scale, LockAllCostsOnlyTheTargetsTouched) {
  const auto epoch = [&](bool puts) {
    ASSERT_OK(window().LockAll());
    if (puts) PutRight();
    ASSERT_OK(window().UnlockAll());
  };
  EXPECT_EQ(Report("messages for an empty lock-all", MessagesFor([&] { epoch(false); })), 0);
  // A request and a reply. The progress thread may send lock, put and unlock one by one.
  EXPECT_THAT(Report("messages for a lock-all and a put", MessagesFor([&] { epoch(true); })),
              testing::AnyOf(2, 3, 4));
  EXPECT_EQ(cells_[0], 1);
}

TEST_F(Scale, PscwCostsOnlyItsGroups) {
  const int64_t messages = MessagesFor([&] {
    ASSERT_OK(window().Post(std::array{left()}));
    ASSERT_OK(window().Start(std::array{right()}));
    PutRight();
    ASSERT_OK(window().Complete());
    ASSERT_OK(window().Wait());
  });
  // The post, the put and the complete, which may travel together.
  EXPECT_THAT(Report("messages for PSCW and a put", messages), testing::AnyOf(1, 2, 3));
  EXPECT_EQ(cells_[0], 1);
}

TEST_F(Scale, WindowTakesFewMessagesAndBytesForEachRank) {
  std::optional<UntypedWindow> second;
  const int64_t before = HeapInUse();
  const int64_t messages =
      MessagesFor([&] { second = UntypedWindow::Allocate(world(), 8, 8).value(); });
  const int64_t bytes = Report("heap bytes for a window", HeapInUse() - before);
  // Two all-gathers, whose long rounds may take several messages.
  EXPECT_LE(Report("messages to make a window", messages), 2 * Rounds() + size() / 16);
  EXPECT_LE(bytes, 128 * kKiB + 512 * size());
  EXPECT_OK(second->Free());
}

TEST_F(Scale, MemoryStaysWithinItsBudget) {
  const int64_t budget = 8 * kKiB * kKiB;
  EXPECT_LE(Report("heap bytes in use", HeapInUse()), 2 * kKiB * (kKiB + size()));
  EXPECT_LE(Report("bytes after fences and PSCW", Footprint()), budget);
  if (size() > 64) return;
  ASSERT_OK_AND_ASSIGN(const auto all_to_all,
                       Workload::Make(world(), {Scenario::kFence, Flavor::kCreate}));
  ASSERT_OK(all_to_all->Round());
  EXPECT_LE(Report("bytes after all have sent to all", Footprint()), budget);
  EXPECT_OK(all_to_all->Free());
}

TEST_F(Scale, AllRanksCanContendForOneLock) {
  int64_t seen = 0;
  ASSERT_OK(window().Lock(LockType::kExclusive, 0));
  ASSERT_OK(window().GetBytes(&seen, sizeof seen, 0, 0));
  ASSERT_OK(window().Flush(0));
  ++seen;
  ASSERT_OK(window().PutBytes(&seen, sizeof seen, 0, 0));
  ASSERT_OK(window().AccumulateOne(&seen, ElementType::kInt64, 0, 1, Op::kSum));
  ASSERT_OK(window().Unlock(0));
  ASSERT_OK(window().Fence(kNoSucceed));
  EXPECT_EQ(cells_[0], rank() == 0 ? size() : 0);
  EXPECT_EQ(cells_[1], rank() == 0 ? size() * (size() + 1) / 2 : 0);
}

// For two ranks.
class LongEpoch : public Scale {
 protected:
  // Returns the process's peak so far.
  int64_t PeakAfter(int64_t operations) {
    std::vector<int64_t> fetched(512);
    EXPECT_OK(window().Fence());
    if (rank() == 1) {
      // A target that stalls makes the origin use all of its credit.
      const transport::Guard stall(window().state().port.engine());
      std::this_thread::sleep_for(std::chrono::milliseconds(200));
    }
    for (int64_t i = 0; rank() == 0 && i < operations; i += 4) {
      absl::Status status = window().PutBytes(&kOne, sizeof kOne, 1, 1 + i % 500);
      status.Update(window().GetBytes(&fetched[size_t(i % 500)], sizeof kOne, 1, 512 + i % 500));
      status.Update(window().AccumulateOne(&kOne, ElementType::kInt64, 1, 0, Op::kSum));
      status.Update(window().FetchAndOp(&kOne, &fetched[511], ElementType::kInt64, 1, 0, Op::kSum));
      if (!status.ok()) ADD_FAILURE() << status;
    }
    EXPECT_OK(window().Fence(kNoSucceed));
    return StatusBytes("VmHWM:");
  }
};

TEST_F(LongEpoch, TenMillionOperationsTakeNoMoreMemoryThanOne) {
  const int64_t peak = Report("peak bytes after 1,000,000 operations", PeakAfter(1'000'000));
  const int64_t later = Report("peak bytes after 10,000,000 more", PeakAfter(10'000'000));
  // Room for the queue of requests to double once more. One byte an operation would exceed it.
  EXPECT_LE(later - peak, 8 * kKiB * kKiB);
  EXPECT_EQ(cells_[0], rank() == 1 ? 5'500'000 : 0);
}

}  // namespace
}  // namespace osc::reliability
