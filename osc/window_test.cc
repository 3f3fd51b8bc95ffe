#include <array>
#include <filesystem>
#include <fstream>
#include <numeric>
#include <vector>

#include "osc/testing.h"

namespace osc {
namespace {

using testing::Contains;
using testing::Pair;

class WindowTest : public JobTest {
 protected:
  const Layout word_ = Layout::Of<int64_t>();
  int64_t value_ = 1;
};

TEST_F(WindowTest, SizesAndUnitsDifferByRank) {
  const auto unit = [](int of) { return int64_t{of} + 1; };
  ASSERT_OK_AND_ASSIGN(auto window,
                       UntypedWindow::Allocate(world(), 3 * unit(rank()), unit(rank())));
  const char mark = 'x';
  ASSERT_OK(window.Fence());
  EXPECT_OK(window.PutBytes(&mark, 1, right(), 2));
  EXPECT_THAT(window.PutBytes(&mark, 1, right(), 3), IsError(ErrorClass::kRmaRange, "Put on rank"));
  ASSERT_OK(window.Fence());
  EXPECT_EQ(static_cast<char*>(window.local().base)[2 * unit(rank())], 'x');
  EXPECT_OK(window.Free());
}

TEST_F(WindowTest, ASharedWindowHasNoGaps) {
  auto window = Window<char>::AllocateShared(world(), rank() % 2 == 0 ? 0 : 3);
  if (std::getenv("OSC_HOST") != nullptr && size() > 1) {
    EXPECT_THAT(window.status(), IsError(ErrorClass::kRmaShared, "cannot share"));
    return;
  }
  ASSERT_OK(window.status());
  std::ranges::fill(window->local(), static_cast<char>(rank()));
  ASSERT_OK(world().Barrier());
  ASSERT_OK_AND_ASSIGN(const auto first, window->SharedQuery(kProcNull));
  for (int other = 1; other < size(); other += 2) {
    ASSERT_OK_AND_ASSIGN(const auto part, window->SharedQuery(other));
    EXPECT_EQ(part.data() - first.data(), other / 2 * 3);
    EXPECT_EQ(part[2], other);
  }
  EXPECT_OK(std::move(*window).Free());
}

TEST_F(WindowTest, TheLibrarysMemoryIsAsReachableAsAnAllocatedWindow) {
  ASSERT_OK_AND_ASSIGN(void* const memory, AllocateMemory(100, 1 << 16));
  EXPECT_EQ(reinterpret_cast<uintptr_t>(memory) % (1 << 16), 0);
  ASSERT_OK_AND_ASSIGN(auto created, UntypedWindow::Create(world(), memory, 100, 1));
  ASSERT_OK_AND_ASSIGN(auto allocated, UntypedWindow::Allocate(world(), 100, 1));
  EXPECT_EQ(created.SharedQuery(right()).value().size, allocated.SharedQuery(right()).value().size);
  EXPECT_OK(created.Free());
  EXPECT_OK(allocated.Free());
  EXPECT_OK(FreeMemory(memory));
  EXPECT_THAT(FreeMemory(memory), IsError(ErrorClass::kBase, ""));
}

TEST_F(WindowTest, DisjointSubgroupsMakeWindowsAtOnce) {
  std::vector<int> ranks;
  for (int other = size() - 1; other >= 0; --other) {
    if (other % 2 == rank() % 2) ranks.push_back(other);
  }
  ASSERT_OK_AND_ASSIGN(const Group group, world().Subgroup(ranks));
  ASSERT_OK_AND_ASSIGN(auto window, Window<int>::Allocate(group, ranks.size()));
  ASSERT_OK_AND_ASSIGN(auto epoch, window.Fence());
  for (int target = 0; target < group.size(); ++target) {
    epoch.Put(target, static_cast<size_t>(group.rank()), rank());
  }
  ASSERT_OK(std::move(epoch).Close());
  EXPECT_TRUE(std::ranges::equal(window.local(), ranks));
  EXPECT_OK(std::move(window).Free());
}

TEST_F(WindowTest, HintsAreCheckedAndReadBack) {
  ASSERT_OK_AND_ASSIGN(
      auto window,
      UntypedWindow::Allocate(
          world(), 9, 1,
          {{"mpi_minimum_memory_alignment", "65536"}, {"no_locks", " true"}, {"x", ""}}));
  EXPECT_EQ(reinterpret_cast<uintptr_t>(window.local().base) % 65536, 0);
  EXPECT_THAT(window.SetHints({{"accumulate_ordering", "none"}, {"no_locks", "yes"}}),
              IsError(ErrorClass::kInfoValue, "true or false"));
  EXPECT_OK(window.SetHints({{"accumulate_ops", "same_op"}}));
  EXPECT_THAT(window.hints(), Contains(Pair("no_locks", "true")));
  EXPECT_THAT(window.hints(), Contains(Pair("accumulate_ops", "same_op")));
  EXPECT_THAT(window.hints(), Contains(Pair("accumulate_ordering", "rar,raw,war,waw")));
  EXPECT_FALSE(window.hints().contains("x"));
  EXPECT_OK(window.Free());
  EXPECT_THAT(UntypedWindow::Allocate(world(), 8, 1, {{"osc_transport", "pigeon"}}).status(),
              IsError(ErrorClass::kInfoValue, "no transport 'pigeon'"));
}

TEST_F(WindowTest, ACollectiveThatFailsOnOneRankFailsOnAll) {
  const bool last = rank() == size() - 1;
  const std::string culprit = "rank " + std::to_string(size() - 1);
  EXPECT_THAT(UntypedWindow::Allocate(world(), last ? int64_t{1} << 50 : 8, 1).status(),
              IsError(ErrorClass::kNoMem, culprit));
  EXPECT_THAT(UntypedWindow::AllocateShared(world(), 8, last ? 0 : 1).status(),
              IsError(ErrorClass::kDisp, culprit));
  ASSERT_OK_AND_ASSIGN(auto window, UntypedWindow::Allocate(world(), 8, 1));
  EXPECT_THAT(window.Fence(last ? kNoCheck : 0), IsError(ErrorClass::kAssert, culprit));
  ASSERT_OK(window.Lock(LockType::kShared, last ? 0 : kProcNull));
  EXPECT_THAT(window.Free(), IsError(ErrorClass::kRmaSync, culprit));
  ASSERT_OK(window.Unlock(last ? 0 : kProcNull));
  EXPECT_OK(window.Fence());
  EXPECT_OK(window.Free());
  EXPECT_THAT(window.PutBytes(&value_, 8, 0, 0), IsError(ErrorClass::kWin, "freed"));
}

TEST_F(WindowTest, BadUseIsRefusedAndLeavesTheWindowUsable) {
  ASSERT_OK_AND_ASSIGN(auto window, UntypedWindow::Allocate(world(), 16, 8));
  const auto put = [&](int target, int64_t displacement, int64_t count) {
    return window.Put({&value_, 1, word_}, {target, displacement, count, word_});
  };
  EXPECT_THAT(put(rank(), 0, 1), IsError(ErrorClass::kRmaSync, "no epoch"));
  EXPECT_THAT(window.Unlock(0), IsError(ErrorClass::kRmaSync, "Unlock"));
  EXPECT_THAT(window.Flush(0), IsError(ErrorClass::kRmaSync, "not locked"));
  EXPECT_THAT(window.Complete(), IsError(ErrorClass::kRmaSync, "no Start"));
  EXPECT_THAT(window.Wait(), IsError(ErrorClass::kRmaSync, "no Post"));
  EXPECT_THAT(window.Post(std::array{0, 0}), IsError(ErrorClass::kGroup, "twice"));
  EXPECT_THAT(window.Attach(&value_, 8), IsError(ErrorClass::kRmaFlavor, "not dynamic"));
  ASSERT_OK(window.LockAll());
  EXPECT_THAT(window.Lock(LockType::kShared, 0), IsError(ErrorClass::kRmaSync, "LockAll"));
  EXPECT_THAT(put(size(), 0, 1), IsError(ErrorClass::kRank, "target"));
  EXPECT_THAT(put(0, -1, 1), IsError(ErrorClass::kDisp, "negative"));
  EXPECT_THAT(put(0, int64_t{1} << 61, 1), IsError(ErrorClass::kRmaRange, ""));
  EXPECT_THAT(put(0, 0, 0), IsError(ErrorClass::kType, "only 0 of the 8"));
  EXPECT_THAT(put(0, 0, INT64_MAX), IsError(ErrorClass::kCount, ""));
  EXPECT_THAT(window.GetBytes(nullptr, 8, 0, 0), IsError(ErrorClass::kBuffer, "null"));
  EXPECT_THAT(window.AccumulateOne(&value_, ElementType::kDouble, 0, 0, Op::kBitOr),
              IsError(ErrorClass::kOp, "not defined"));
  EXPECT_THAT(window.Accumulate({&value_, 1, Layout::Of<double>()}, {0, 0, 1, word_}, Op::kSum),
              IsError(ErrorClass::kType, "same element type"));
  EXPECT_OK(put(kProcNull, 99, 1));
  EXPECT_OK(put(right(), 1, 1));
  ASSERT_OK(window.UnlockAll());
  ASSERT_OK(window.Fence());
  Request request;
  EXPECT_THAT(window.Get({&value_, 1, word_}, {0, 0, 1, word_}, &request),
              IsError(ErrorClass::kRmaSync, "request"));
  EXPECT_EQ(static_cast<int64_t*>(window.local().base)[1], 1);
  EXPECT_OK(window.Free());
}

TEST_F(WindowTest, AnAbandonedLockIsReleasedAndLeavesItsError) {
  ASSERT_OK_AND_ASSIGN(auto window, Window<int>::Allocate(world(), 1));
  {
    ASSERT_OK_AND_ASSIGN(auto epoch, window.Lock(LockType::kExclusive, 0));
    epoch.Put(0, 1, 5);
  }
  EXPECT_THAT(std::move(window).Free(), IsError(ErrorClass::kRmaRange, "Put"));
}

TEST_F(WindowTest, AnAbandonedCollectiveFailsItsPeers) {
  ASSERT_OK_AND_ASSIGN(auto window, Window<int>::Allocate(world(), 1));
  {
    ASSERT_OK_AND_ASSIGN(auto epoch, window.Fence());
    ASSERT_OK(world().Barrier());
    if (rank() != 0) {
      EXPECT_THAT(std::move(epoch).Close(), IsError(ErrorClass::kWin, "rank 0 abandoned"));
    }
  }
  EXPECT_THAT(std::move(window).Free(), IsError(ErrorClass::kWin, "rank 0 abandoned"));
}

TEST_F(WindowTest, FinalizeReclaimsOpenWindows) {
  ASSERT_OK_AND_ASSIGN(const World other, World::Join());
  ASSERT_OK_AND_ASSIGN(auto window, UntypedWindow::Allocate(other, 8, 1));
  ASSERT_OK(window.LockAll());
  ASSERT_OK(other.Finalize());
  EXPECT_THAT(window.PutBytes(&value_, 8, 0, 0), IsError(ErrorClass::kWin, "freed"));
}

TEST_F(WindowTest, MakingAndFreeingLeavesDescriptorsAndMappingsFlat) {
  const auto census = [] {
    std::ifstream maps("/proc/self/maps");
    int64_t count = 0;
    for (std::string line; std::getline(maps, line);) {
      count += line.contains("memfd:osc") ? 1 : 0;
    }
    return count + std::distance(std::filesystem::directory_iterator("/proc/self/fd"), {});
  };
  // A link opens on first use, and a slow run uses more of them, so open them all now.
  for (int low = 0; low < world().size(); ++low) {
    for (int high = low + 1; high < world().size(); ++high) {
      ASSERT_OK_AND_ASSIGN(const Group pair, world().Subgroup(std::vector{low, high}));
      if (pair.rank() < 0) continue;
      ASSERT_OK(pair.Barrier());
    }
  }
  int64_t settled = 0;
  for (int round = 0; round < 300; ++round) {
    ASSERT_OK_AND_ASSIGN(auto window, UntypedWindow::Allocate(world(), 1 + round % 7 * 50'000, 1));
    ASSERT_OK(window.Free());
    if (round == 50) settled = census();
  }
  EXPECT_LE(census(), settled);
}

}  // namespace
}  // namespace osc
