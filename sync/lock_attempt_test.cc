#include "sync/lock_attempt.h"

#include <gtest/gtest.h>

namespace osc::sync {
namespace {

class LockAttemptTest : public testing::Test {
 protected:
  LockAttempt Reader() { return {lock_, host_, LockType::kShared}; }
  LockAttempt Writer() { return {lock_, host_, LockType::kExclusive}; }

  LockWords lock_{};
  HostWords host_{};
};

TEST_F(LockAttemptTest, WritersEnterInTheOrderTheyQueued) {
  ASSERT_TRUE(Writer().Advance());
  LockAttempt first = Writer();
  LockAttempt second = Writer();
  EXPECT_FALSE(first.Advance());
  EXPECT_FALSE(second.Advance());
  Release(lock_, host_, LockType::kExclusive);
  EXPECT_FALSE(TryLock(lock_, host_, LockType::kExclusive));
  EXPECT_FALSE(second.Advance());
  EXPECT_TRUE(first.Advance());
  EXPECT_FALSE(second.Advance());
  Release(lock_, host_, LockType::kExclusive);
  EXPECT_TRUE(second.Advance());
}

TEST_F(LockAttemptTest, AReaderThatFoundAWriterInsideGoesBeforeTheNext) {
  ASSERT_TRUE(Writer().Advance());
  LockAttempt writer = Writer();
  LockAttempt reader = Reader();
  EXPECT_FALSE(writer.Advance());
  EXPECT_FALSE(reader.Advance());
  Release(lock_, host_, LockType::kExclusive);
  EXPECT_FALSE(writer.Advance());
  EXPECT_TRUE(reader.Advance());
}

TEST_F(LockAttemptTest, AReaderPassesAWaitingWriterOnlyByRunningOutOfPatience) {
  ASSERT_TRUE(Reader().Advance());
  LockAttempt writer = Writer();
  EXPECT_FALSE(writer.Advance());
  EXPECT_FALSE(TryLock(lock_, host_, LockType::kShared));
  LockAttempt reader = Reader();
  EXPECT_FALSE(reader.Advance());
  while (!reader.Advance()) {
  }
  EXPECT_EQ(lock_.passes, 1);
  Release(lock_, host_, LockType::kShared);
  EXPECT_FALSE(writer.Advance());
  Release(lock_, host_, LockType::kShared);
  EXPECT_TRUE(writer.Advance());
  EXPECT_EQ(lock_.passes, 0);
}

TEST_F(LockAttemptTest, LockAllKeepsWritersOutButNotReaders) {
  host_.readers = 1;
  EXPECT_TRUE(TryLock(lock_, host_, LockType::kShared));
  Release(lock_, host_, LockType::kShared);
  LockAttempt writer = Writer();
  EXPECT_FALSE(writer.Advance());
  host_.readers = 0;
  EXPECT_TRUE(writer.Advance());
  EXPECT_EQ(host_.waiting_writers, 0);
}

}  // namespace
}  // namespace osc::sync
