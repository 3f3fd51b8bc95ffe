#include "transport/chooser.h"

#include <chrono>

#include "gtest/gtest.h"

namespace osc::transport {
namespace {

using std::chrono::microseconds;

// The mean time of `turns` transfers, in microseconds, if the paths take these times.
double MeanTime(Contest& contest, int turns, int direct, int stream) {
  int64_t total = 0;
  for (int turn = 0; turn < turns; ++turn) {
    const Path path = contest.Choose();
    const int time = path == Path::kDirect ? direct : stream;
    contest.Report(path, microseconds(time), /*bytes=*/4096);
    total += time;
  }
  return static_cast<double>(total) / turns;
}

TEST(Contest, StaysWithinAFewPercentOfTheFasterPath) {
  for (const int slower : {11, 15, 25, 100, 2000}) {
    Contest for_direct;
    EXPECT_LT(MeanTime(for_direct, 50'000, 10, slower), 10.5) << slower;
    Contest for_stream;
    EXPECT_LT(MeanTime(for_stream, 50'000, slower, 10), 10.5) << slower;
  }
}

TEST(Contest, LeavesAPathThatSlowsDownAndComesBack) {
  Contest contest;
  MeanTime(contest, 1000, 20, 10);
  // Two slow answers are enough to leave.
  EXPECT_LT(MeanTime(contest, 100, 20, 1000), 41);
  MeanTime(contest, 2000, 20, 10);
  EXPECT_LT(MeanTime(contest, 1000, 20, 10), 10.5);
}

TEST(Contest, IgnoresOneSlowAnswer) {
  Contest contest;
  MeanTime(contest, 1000, 20, 10);
  contest.Report(Path::kStream, microseconds(5000), /*bytes=*/4096);
  EXPECT_LT(MeanTime(contest, 100, 20, 10), 10.5);
}

TEST(Contest, SeesPastAColdFirstTransfer) {
  Contest contest;
  Path last = Path::kDirect;
  int streamed = 0;
  for (int turn = 0; turn < 1000; ++turn) {
    const Path path = contest.Choose();
    const int warm = path == Path::kDirect ? 20 : 12;
    contest.Report(path, microseconds(path == last ? warm : 2 * warm), /*bytes=*/4096);
    last = path;
    streamed += path == Path::kStream ? 1 : 0;
  }
  EXPECT_GT(streamed, 900);
}

TEST(Chooser, KeepsSizesAndDirectionsApart) {
  Chooser chooser;
  EXPECT_NE(&chooser.ContestFor(true, 1 << 16), &chooser.ContestFor(false, 1 << 16));
  EXPECT_NE(&chooser.ContestFor(true, 1 << 16), &chooser.ContestFor(true, 1 << 17));
  EXPECT_EQ(&chooser.ContestFor(true, 1 << 16), &chooser.ContestFor(true, 3 << 15));
  EXPECT_EQ(&chooser.ContestFor(true, 1 << 30), &chooser.ContestFor(true, UINT64_MAX));
}

}  // namespace
}  // namespace osc::transport
