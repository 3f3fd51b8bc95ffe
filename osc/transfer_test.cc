#include <array>
#include <atomic>
#include <numeric>
#include <thread>

#include "osc/testing.h"

namespace osc {
namespace {

using testing::Each;
using testing::ElementsAre;

class TransferTest : public FlavorTest {};
INSTANTIATE_TEST_SUITE_P(, TransferTest, EachFlavor());

std::vector<int64_t> Sequence(size_t count, int64_t first) {
  std::vector<int64_t> values(count);
  std::iota(values.begin(), values.end(), first);
  return values;
}

TEST_P(TransferTest, PutsAndGetsOfEverySizeUnderFence) {
  Open(700'000);
  ASSERT_OK_AND_ASSIGN(auto epoch, window().Fence());
  for (const size_t count : {0UL, 1UL, 5UL, 2047UL, 2048UL, 2049UL, 4097UL, 131'073UL, 699'999UL}) {
    const auto sent = Sequence(count, rank() + static_cast<int64_t>(count));
    epoch.Put(right(), Index(right(), 1), sent);
    ASSERT_OK(epoch.Fence());
    EXPECT_TRUE(std::ranges::equal(local().subspan(1, count),
                                   Sequence(count, left() + static_cast<int64_t>(count))));
    std::vector<int64_t> back(count);
    epoch.Get(right(), Index(right(), 1), back);
    ASSERT_OK(epoch.Fence());
    EXPECT_TRUE(back == sent) << count;
  }
  EXPECT_OK(std::move(epoch).Close());
}

TEST_P(TransferTest, LayoutsOnAllThreeSides) {
  constexpr int64_t kCount = 5000;
  Open(3 * kCount);
  const Layout word = Layout::Of<int64_t>();
  const auto values = Sequence(2 * kCount, 1);
  std::vector<int64_t> old(kCount, -1);
  ASSERT_OK_AND_ASSIGN(auto epoch, window().Lock(LockType::kExclusive, right()));
  {
    ASSERT_OK_AND_ASSIGN(const Layout thirds, Layout::Strided(kCount, 1, 3, word));
    ASSERT_OK_AND_ASSIGN(const Layout halves, Layout::Strided(kCount, 1, 2, word));
    ASSERT_OK_AND_ASSIGN(const Layout reversed, Layout::Strided(kCount, 1, -1, word));
    epoch.Put(right(), Index(right(), 2), thirds, {values.data(), halves});
    ASSERT_OK(epoch.Flush(right()));
    epoch.GetAccumulate(right(), Index(right(), 2), thirds, {values.data(), word, kCount},
                        {&old.back(), reversed}, kSum);
  }
  ASSERT_OK(std::move(epoch).Close());
  ASSERT_OK(world().Barrier());
  for (size_t i = 0; i < kCount; ++i) {
    const auto n = static_cast<int64_t>(i);
    ASSERT_EQ(old[kCount - 1 - i], 2 * n + 1);
    ASSERT_EQ(local()[3 * i + 2], 3 * n + 2);
    ASSERT_EQ(local()[3 * i] + local()[3 * i + 1], 0);
  }
}

TEST_P(TransferTest, ThreadsMixScalarAndVectorSums) {
  constexpr int kThreads = 3;
  constexpr int kRounds = 60;
  const std::vector<int64_t> ones(5000, 1);
  Open(ones.size());
  ASSERT_OK_AND_ASSIGN(auto epoch, window().LockAll());
  {
    std::vector<std::jthread> threads;
    threads.reserve(kThreads);
    for (int thread = 0; thread < kThreads; ++thread) {
      threads.emplace_back([&] {
        int64_t previous = -1;
        for (int round = 0; round < kRounds; ++round) {
          int64_t old = 0;
          epoch.Accumulate(0, Index(0, 0), ones, kSum);
          epoch.FetchAndOp(0, Index(0, 2048), 1, old, kSum);
          EXPECT_OK(epoch.Flush(0));
          EXPECT_GT(old, std::exchange(previous, old));
        }
      });
    }
  }
  ASSERT_OK(std::move(epoch).Close());
  ASSERT_OK(world().Barrier());
  if (rank() != 0) return;
  const int64_t total = int64_t{size()} * kThreads * kRounds;
  EXPECT_EQ(std::exchange(local()[2048], total), 2 * total);
  EXPECT_EQ(std::ranges::count(local(), total), std::ssize(ones));
}

TEST_P(TransferTest, OneRankWinsACompareAndSwap) {
  Open(1);
  int64_t old = -1;
  ASSERT_OK_AND_ASSIGN(auto epoch, window().Lock(LockType::kShared, 0));
  epoch.CompareAndSwap(0, Index(0, 0), 0, rank() + 1, old);
  ASSERT_OK(std::move(epoch).Close());
  ASSERT_OK_AND_ASSIGN(const auto olds, world().AllGather(old));
  EXPECT_EQ(std::ranges::count(olds, 0), 1);
  const int64_t winner = std::ranges::find(olds, 0) - olds.begin();
  EXPECT_EQ(std::ranges::count(olds, winner + 1), size() - 1);
}

TEST_P(TransferTest, ExclusiveLocksExcludeEachOtherAndLockAll) {
  constexpr int64_t kRounds = 100;
  Open(2);
  for (int round = 0; round < kRounds; ++round) {
    std::array<int64_t, 2> pair{};
    ASSERT_OK_AND_ASSIGN(auto writer, window().Lock(LockType::kExclusive, 0));
    writer.Get(0, Index(0, 0), pair);
    ASSERT_OK(writer.Flush(0));
    writer.Put(0, Index(0, 0), pair[0] + 1);
    ASSERT_OK(writer.Flush(0));
    writer.Put(0, Index(0, 1), pair[1] + 1);
    ASSERT_OK(std::move(writer).Close());
    ASSERT_OK_AND_ASSIGN(auto reader,
                         round % 2 == 0 ? window().LockAll() : window().Lock(LockType::kShared, 0));
    reader.Get(0, Index(0, 0), pair);
    ASSERT_OK(std::move(reader).Close());
    ASSERT_EQ(pair[0], pair[1]);
  }
  ASSERT_OK(world().Barrier());
  EXPECT_THAT(std::vector(local().begin(), local().end()),
              Each(rank() == 0 ? kRounds * size() : 0));
}

TEST_P(TransferTest, PostAndStartMatchEpochByEpoch) {
  Open(1);
  ASSERT_OK_AND_ASSIGN(const Group origins, world().Subgroup(std::array{left()}));
  for (int64_t round = 1; round <= 50; ++round) {
    ASSERT_OK_AND_ASSIGN(auto exposure, window().Post(origins));
    ASSERT_OK_AND_ASSIGN(auto access, window().Start(std::array{right()}));
    access.Put(right(), Index(right(), 0), round);
    ASSERT_OK(std::move(access).Close());
    if (round % 2 == 0) {
      ASSERT_OK(std::move(exposure).Close());
    } else {
      while (!exposure.TryClose().value()) std::this_thread::yield();
    }
    ASSERT_EQ(local()[0], round);
  }
}

TEST_P(TransferTest, RequestsCompleteWithoutAFlush) {
  Open(3);
  std::ranges::copy(Sequence(3, int64_t{10} * rank()), local().begin());
  ASSERT_OK(world().Barrier());
  std::array<int64_t, 3> got{};
  std::array<Request, 3> requests;
  ASSERT_OK_AND_ASSIGN(auto epoch, window().LockAll());
  for (size_t i = 0; i < got.size(); ++i) {
    ASSERT_OK_AND_ASSIGN(requests[i], epoch.RequestGet(right(), Index(right(), i), {&got[i], 1}));
    EXPECT_TRUE(requests[i].active());
  }
  for (size_t i = 0; i < got.size(); ++i) {
    const Request::Finished finished = Request::WaitAny(requests);
    ASSERT_OK(finished.status);
    const size_t index = finished.index.value();
    EXPECT_EQ(got[index], int64_t{10} * right() + static_cast<int64_t>(index));
  }
  EXPECT_EQ(Request::WaitAny(requests).index, std::nullopt);
  EXPECT_TRUE(std::ranges::none_of(requests, &Request::active));
  ASSERT_OK_AND_ASSIGN(Request request, epoch.RequestGetAccumulate(right(), Index(right(), 2), {},
                                                                   {got.data(), 1}, kNoOp));
  while (!request.Test().value()) std::this_thread::yield();
  EXPECT_EQ(got[0], got[2]);
  EXPECT_OK(std::move(epoch).Close());
}

// The target watches its memory from outside the library, and the origin neither flushes nor calls
// in again until it has seen the answer.
[[gnu::no_sanitize_thread]] int64_t Peek(const volatile int64_t& cell) { return cell; }

TEST_P(TransferTest, OperationsArriveWhileBothEndsCompute) {
  Open(1);
  ASSERT_OK_AND_ASSIGN(auto epoch, window().LockAll());
  epoch.Put(right(), Index(right(), 0), 7);
  while (Peek(local()[0]) != 7) std::this_thread::yield();
  EXPECT_OK(std::move(epoch).Close());
}

TEST_P(TransferTest, RanksFloodEachOther) {
  constexpr size_t kCount = 150'000;
  Open(2);
  local()[1] = rank();
  ASSERT_OK(world().Barrier());
  std::vector<int64_t> got(kCount, -1);
  ASSERT_OK_AND_ASSIGN(auto epoch, window().LockAll());
  for (int64_t& value : got) {
    epoch.Accumulate(right(), Index(right(), 0), 1, kSum);
    epoch.Get(left(), Index(left(), 1), value);
  }
  ASSERT_OK(std::move(epoch).Close());
  ASSERT_OK(world().Barrier());
  EXPECT_EQ(std::ranges::count(got, left()), kCount);
  EXPECT_THAT(std::vector(local().begin(), local().end()), ElementsAre(kCount, rank()));
}

TEST_P(TransferTest, ARefusedTransferWritesNothingAndIsReportedOnce) {
  const std::vector<int64_t> ones(200'000, 1);
  Open(ones.size() - 1);
  ASSERT_OK_AND_ASSIGN(auto epoch, window().LockAll());
  epoch.Put(right(), Index(right(), 0), ones);
  EXPECT_THAT(epoch.Flush(right()), IsError(ErrorClass::kRmaRange, "target"));
  epoch.Accumulate(right(), Index(right(), 0), ones, kSum);
  epoch.Put(right(), Index(right(), 3), 5);
  EXPECT_THAT(std::move(epoch).Close(), IsError(ErrorClass::kRmaRange, ""));
  ASSERT_OK(world().Barrier());
  EXPECT_EQ(std::accumulate(local().begin(), local().end(), int64_t{0}), 5);
}

}  // namespace
}  // namespace osc
