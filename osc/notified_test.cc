// Notified access, waiting on a cell, and a thread's own flush.
#include <array>
#include <future>
#include <thread>

#include "osc/testing.h"

namespace osc {
namespace {

using testing::Each;

constexpr int kData = 0;
constexpr int kCredit = 255;

using NotifiedTest = FlavorTest;

// The sizes take the copied, the uncopied and the direct paths.
TEST_P(NotifiedTest, DataIsThereWhenItsCounterShows) {
  constexpr size_t kMost = 300'000;
  Open(kMost);
  ASSERT_OK_AND_ASSIGN(auto epoch, window().LockAll());
  uint64_t round = 0;
  for (const size_t count : {size_t{1}, size_t{100}, size_t{5000}, kMost, size_t{2}}) {
    const std::vector<int64_t> values(count, static_cast<int64_t>(++round));
    epoch.PutNotify(right(), Index(right(), 0), values, kData);
    ASSERT_OK(window().WaitCounter(kData, round));
    EXPECT_EQ(std::ranges::count(local().first(count), values[0]), count);
    epoch.Notify(left(), kCredit);
    ASSERT_OK(window().WaitCounter(kCredit, round));
    ASSERT_OK(epoch.FlushLocal(right()));
  }
  EXPECT_OK(std::move(epoch).Close());
}

TEST_P(NotifiedTest, AGetsCounterFreesWhatItRead) {
  constexpr size_t kCount = 500'000;
  Open(kCount);
  std::ranges::fill(local(), 7);
  ASSERT_OK(world().Barrier());
  ASSERT_OK_AND_ASSIGN(auto epoch, window().LockAll());
  std::vector<int64_t> fetched(kCount);
  epoch.GetNotify(right(), Index(right(), 0), fetched, kData);
  ASSERT_OK(window().WaitCounter(kData, 1));
  std::fill(local().rbegin(), local().rend(), -1);
  ASSERT_OK(std::move(epoch).Close());
  EXPECT_EQ(std::ranges::count(fetched, 7), kCount);
}

TEST_P(NotifiedTest, OneCounterCountsAllOriginsAndCoversEarlierTransfers) {
  Open(3 + static_cast<size_t>(size()));
  ASSERT_OK_AND_ASSIGN(auto epoch, window().LockAll());
  const std::array<int64_t, 2> ones = {1, 1};
  std::array<int64_t, 1> old = {-1};
  epoch.Put(0, Index(0, 3 + static_cast<size_t>(rank())), 5);
  epoch.AccumulateNotify(0, Index(0, 0), ones, kSum, kData);
  epoch.GetAccumulateNotify(0, Index(0, 2), std::span(ones).first(1), old, kSum, kData);
  if (rank() == 0) {
    ASSERT_OK(window().WaitCounter(kData, 2 * static_cast<uint64_t>(size())));
    EXPECT_THAT(std::vector(local().begin(), local().begin() + 3), Each(size()));
    EXPECT_THAT(std::vector(local().begin() + 3, local().end()), Each(5));
  }
  EXPECT_OK(std::move(epoch).Close());
  EXPECT_TRUE(old[0] >= 0 && old[0] < size());
}

TEST_P(NotifiedTest, TestReadAndReset) {
  Open(1);
  EXPECT_EQ(window().TestCounter(kData, 1).value(), false);
  ASSERT_OK(world().Barrier());
  ASSERT_OK_AND_ASSIGN(auto epoch, window().Lock(LockType::kExclusive, right()));
  for (int i = 0; i < 3; ++i) epoch.Notify(right(), kData);
  ASSERT_OK(std::move(epoch).Close());
  ASSERT_OK(world().Barrier());
  EXPECT_EQ(window().TestCounter(kData, 3).value(), true);
  EXPECT_EQ(window().TestCounter(kData, 4).value(), false);
  EXPECT_EQ(window().ReadCounter(kData + 1).value(), 0);
  EXPECT_EQ(window().ResetCounter(kData).value(), 3);
  EXPECT_EQ(window().ReadCounter(kData).value(), 0);
}

TEST_P(NotifiedTest, ARefusedCallNeitherWritesNorNotifies) {
  Open(4);
  UntypedWindow& raw = window().untyped();
  const std::array<int64_t, 2> values = {1, 2};
  const auto at = [&](size_t element) { return static_cast<int64_t>(Index(right(), element)); };
  const auto put = [&](size_t element, int counter) {
    return raw.PutBytesNotify(values.data(), sizeof values, right(), at(element), counter);
  };
  EXPECT_THAT(put(0, kData), IsError(ErrorClass::kRmaSync, "needs its target locked"));
  ASSERT_OK(raw.LockAll());
  EXPECT_THAT(put(0, 256), IsError(ErrorClass::kArg, "no counter 256"));
  EXPECT_THAT(raw.Notify(size(), kData), IsError(ErrorClass::kRank, "ranks are 0 to"));
  EXPECT_THAT(raw.WaitCounter(-1, 0), IsError(ErrorClass::kArg, "no counter -1"));
  EXPECT_OK(raw.Notify(kProcNull, kData));
  absl::Status status = put(3, kData);
  status.Update(raw.Flush(right()));
  EXPECT_EQ(ErrorClassOf(status), ErrorClass::kRmaRange);
  const Layout word = Layout::Of<int64_t>();
  ASSERT_OK_AND_ASSIGN(const Layout apart, Layout::StridedBytes(2, 1, 32, word));
  EXPECT_EQ(
      ErrorClassOf(raw.PutNotify({values.data(), 2, word}, {right(), at(0), 1, apart}, kData)),
      ErrorClass::kRmaRange);
  ASSERT_OK(raw.UnlockAll());
  ASSERT_OK(world().Barrier());
  EXPECT_EQ(raw.ReadCounter(kData).value(), 0);
  EXPECT_EQ(std::ranges::count(local(), 0), 4);
}

TEST_P(NotifiedTest, WaitsUntilACellMeetsItsCondition) {
  Open(2);
  ASSERT_OK_AND_ASSIGN(auto epoch, window().LockAll());
  // Long enough for the waiter to fall asleep.
  if (rank() == size() - 1) std::this_thread::sleep_for(std::chrono::milliseconds(30));
  epoch.Put(right(), Index(right(), 1), 40);
  epoch.Accumulate(0, Index(0, 0), 1, kSum);
  EXPECT_EQ(window().WaitUntil(Index(rank(), 1), [](int64_t value) { return value > 0; }).value(),
            40);
  if (rank() == 0) {
    EXPECT_OK(
        window().WaitUntil(Index(0, 0), [](int64_t value) { return value == size(); }).status());
  }
  EXPECT_OK(std::move(epoch).Close());

  const auto any = [](auto /*value*/) { return true; };
  EXPECT_EQ(ErrorClassOf(window().WaitUntil(Index(rank(), 2), any).status()),
            ErrorClass::kRmaRange);
  EXPECT_THAT(window().untyped().WaitUntil(0, 3, any), IsError(ErrorClass::kSize, "1, 2, 4 or 8"));
}

TEST_P(NotifiedTest, AThreadsFlushCompletesItsOperations) {
  constexpr size_t kThreads = 3;
  constexpr size_t kCount = 10'000;
  Open(kThreads * kCount);
  EXPECT_THAT(window().untyped().FlushThreadAll(),
              IsError(ErrorClass::kRmaSync, "no rank is locked"));
  ASSERT_OK_AND_ASSIGN(auto epoch, window().LockAll());
  std::vector<std::jthread> threads;
  for (size_t thread = 0; thread < kThreads; ++thread) {
    threads.emplace_back([&, start = Index(right(), thread * kCount)] {
      for (const size_t count : {size_t{1}, kCount, size_t{10}}) {
        const std::vector<int64_t> sent(count, static_cast<int64_t>(count));
        std::vector<int64_t> back(count);
        epoch.Put(right(), start, sent);
        EXPECT_OK(epoch.FlushThread(right()));
        epoch.Get(right(), start, back);
        EXPECT_OK(epoch.FlushThreadAll());
        EXPECT_EQ(back, sent);
      }
    });
  }
  threads.clear();
  EXPECT_OK(std::move(epoch).Close());
}

INSTANTIATE_TEST_SUITE_P(Flavors, NotifiedTest, EachFlavor());

// Lazy locks and counted messages need a network route.
class OverTcpTest : public JobTest {
 protected:
  static absl::StatusOr<Window<int64_t>> Make() {
    return Window<int64_t>::Allocate(world(), 1, {{"osc_transport", "tcp"}});
  }
};

// FlushAll would never return here: rank 1 keeps its lock until rank 0 is past its flush.
TEST_F(OverTcpTest, AThreadsFlushDoesNotWaitForAnotherThreads) {
  if (size() < 3) GTEST_SKIP() << "it takes three ranks";
  ASSERT_OK_AND_ASSIGN(auto window, Make());
  UntypedWindow& raw = window.untyped();
  if (rank() == 1) {
    ASSERT_OK(raw.Lock(LockType::kExclusive, 1));
  }
  ASSERT_OK(world().Barrier());
  const int64_t value = 9;
  if (rank() == 0) {
    ASSERT_OK(raw.LockAll());
    ASSERT_OK(raw.FlushThreadAll());
    EXPECT_OK(std::async(std::launch::async, [&] { return raw.PutBytes(&value, 8, 1, 0); }).get());
    EXPECT_OK(raw.PutBytes(&value, 8, 2, 0));
    EXPECT_OK(raw.FlushThreadAll());
  }
  ASSERT_OK(world().Barrier());
  if (rank() == 2) {
    EXPECT_OK(window.WaitUntil(0, [&](int64_t seen) { return seen == value; }).status());
  }
  EXPECT_OK(rank() == 0 ? raw.UnlockAll() : rank() == 1 ? raw.Unlock(1) : absl::OkStatus());
  EXPECT_OK(std::move(window).Free());
}

TEST_F(OverTcpTest, AConsumerSendsNothingBack) {
  if (size() != 2) GTEST_SKIP() << "it takes two ranks";
  ASSERT_OK_AND_ASSIGN(auto window, Make());
  ASSERT_OK_AND_ASSIGN(auto epoch, window.LockAll());
  // Connects, and takes the lock.
  if (rank() == 0) epoch.Notify(1, kCredit);
  ASSERT_OK(epoch.FlushAll());
  ASSERT_OK(world().Barrier());
  constexpr uint64_t kSteps = 100;
  const uint64_t before = world().messages_sent();
  for (uint64_t step = 1; step <= kSteps; ++step) {
    if (rank() == 0) {
      epoch.PutNotify(1, 0, 1, kData);
    } else {
      ASSERT_OK(window.WaitCounter(kData, step));
    }
  }
  if (rank() == 1) {
    EXPECT_EQ(world().messages_sent(), before);
  }
  ASSERT_OK(world().Barrier());
  EXPECT_OK(std::move(epoch).Close());
  EXPECT_OK(std::move(window).Free());
}

}  // namespace
}  // namespace osc
