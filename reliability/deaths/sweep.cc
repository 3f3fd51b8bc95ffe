// Kills a rank after each instruction of a short call in turn, so that no gap in it goes untried.
// The file's name keeps it optimised, unlike other tests: the inline paths must be the real ones.
#include <gtest/gtest.h>
#include <sys/mman.h>
#include <unistd.h>

#include <atomic>
#include <cstdlib>

#include "osc/osc.h"
#include "reliability/deaths/fuse.h"
#include "reliability/forked_job.h"

namespace osc::reliability {
namespace {

struct Sweep {
  int ranks = 2;
  Flavor flavor = Flavor::kAllocate;
  // These run on rank 1, which dies inside `call`.
  absl::Status (*prepare)(UntypedWindow&) = [](UntypedWindow&) { return absl::OkStatus(); };
  absl::Status (*call)(UntypedWindow&);
  // Runs on rank 0 after the death, and must end: well, or with an error that names rank 1.
  absl::Status (*check)(UntypedWindow&);
};

void RunRank(ForkedRank& self, const Sweep& sweep, int instructions, std::atomic<bool>& finished) {
  // A progress thread would make the call's length vary.
  if (self.rank() == 1) setenv("OSC_PROGRESS", "off", /*replace=*/1);
  int64_t cell = 0;
  UntypedWindow window =
      (sweep.flavor == Flavor::kCreate ? UntypedWindow::Create(self.world(), &cell, sizeof cell, 1)
                                       : UntypedWindow::Allocate(self.world(), sizeof cell, 1))
          .value();
  self.Meet();
  if (self.rank() == 1) {
    ASSERT_TRUE(sweep.prepare(window).ok());
    close(STDOUT_FILENO);
    self.AnnounceDeath();
    DieAfterInstructions(instructions);
    sweep.call(window).IgnoreError();
    finished = true;
    self.Die();
  }
  self.AwaitDeathOf(1);
  if (const absl::Status status = self.rank() == 0 ? sweep.check(window) : absl::OkStatus();
      !status.ok()) {
    EXPECT_NE(status.message().find("rank 1 is dead"), std::string::npos) << status;
  }
  self.Meet();
}

void DieEverywhere(const Sweep& sweep) {
  void* const page = mmap(nullptr, 1, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  auto& finished = *new (page) std::atomic<bool>(false);
  int instructions = 0;
  while (!finished && !testing::Test::HasFailure()) {
    SCOPED_TRACE(++instructions);
    RunJob(sweep.ranks, kShm,
           [&](ForkedRank& self) { RunRank(self, sweep, instructions, finished); });
  }
  testing::Test::RecordProperty("deaths", instructions);
  munmap(page, 1);
}

absl::Status LockFirst(UntypedWindow& window) { return window.Lock(LockType::kExclusive, 0); }
absl::Status UnlockFirst(UntypedWindow& window) { return window.Unlock(0); }

absl::Status AddToFirst(UntypedWindow& window) {
  const int64_t one = 1;
  return window.AccumulateOne(&one, ElementType::kInt64, 0, 0, Op::kSum);
}

absl::Status AddToLast(UntypedWindow& window) {
  const int64_t one = 1;
  const int last = window.size() - 1;
  OSC_RETURN_IF_ERROR(window.Lock(LockType::kShared, last, kNoCheck));
  OSC_RETURN_IF_ERROR(window.AccumulateOne(&one, ElementType::kInt64, last, 0, Op::kSum));
  return window.Unlock(last);
}

TEST(Quick, Unlock) {
  DieEverywhere({.prepare = LockFirst, .call = UnlockFirst, .check = LockFirst});
}

TEST(Slow, Lock) { DieEverywhere({.call = LockFirst, .check = LockFirst}); }

TEST(Slow, LockAll) {
  DieEverywhere(
      {.call = [](UntypedWindow& window) { return window.LockAll(); }, .check = LockFirst});
}

TEST(Slow, UnlockAll) {
  DieEverywhere({.prepare = [](UntypedWindow& window) { return window.LockAll(); },
                 .call = [](UntypedWindow& window) { return window.UnlockAll(); },
                 .check = LockFirst});
}

TEST(Slow, Accumulate) {
  DieEverywhere({.prepare = [](UntypedWindow& window) { return window.LockAll(); },
                 .call = AddToFirst,
                 .check =
                     [](UntypedWindow& window) {
                       OSC_RETURN_IF_ERROR(window.LockAll());
                       return AddToFirst(window);
                     }});
}

// Rank 2 is outside the library and asleep. Whatever rank 1 left half done, rank 0 must wake it.
TEST(Slow, WakingATarget) {
  DieEverywhere({.ranks = 3,
                 .flavor = Flavor::kCreate,
                 .prepare =
                     [](UntypedWindow& window) {
                       OSC_RETURN_IF_ERROR(AddToLast(window));
                       usleep(5000);
                       OSC_RETURN_IF_ERROR(window.Lock(LockType::kShared, 2, kNoCheck));
                       const int64_t value = 0;
                       return window.PutBytes(&value, sizeof value, 2, 0);
                     },
                 .call =
                     [](UntypedWindow& window) {
                       const transport::Guard guard(window.state().port.engine());
                       window.state().port.engine().PushAll();
                       return absl::OkStatus();
                     },
                 .check = AddToLast});
}

}  // namespace
}  // namespace osc::reliability
