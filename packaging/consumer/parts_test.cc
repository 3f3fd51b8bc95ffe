// The sync and accumulate libraries, with no window above them.
#include <gtest/gtest.h>

#include <vector>

#include "accumulate/kernels.h"
#include "sync/lock_attempt.h"

namespace osc {

TEST(Accumulate, ReducesPlainMemory) {
  std::vector<double> target(100, 1.5);
  const std::vector<double> source(100, 2);
  accumulate::Reduce(Op::kSum, ElementType::kDouble, reinterpret_cast<std::byte*>(target.data()),
                     reinterpret_cast<const std::byte*>(source.data()), target.size());
  EXPECT_EQ(target, std::vector<double>(100, 3.5));
}

TEST(Sync, AWriterWaitsForAReader) {
  sync::LockWords lock{};
  sync::HostWords host{};
  ASSERT_TRUE(sync::TryLock(lock, host, LockType::kShared));
  sync::LockAttempt writer(lock, host, LockType::kExclusive);
  EXPECT_FALSE(writer.Advance());
  sync::Release(lock, host, LockType::kShared);
  EXPECT_TRUE(writer.Advance());
}

}  // namespace osc
