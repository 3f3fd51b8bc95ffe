// Deaths, stops, forks and cut links at chosen points, where inject.py's are random.
#include <net/if.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include <array>
#include <csignal>
#include <set>

#include "osc/testing.h"
#include "reliability/forked_job.h"
#include "transport/descriptor.h"

namespace osc::reliability {
namespace {

auto NamesRank(int rank) {
  return IsError(ErrorClass::kProcAborted, "rank " + std::to_string(rank) + " is dead");
}

absl::StatusOr<int64_t> Fetch(UntypedWindow& window, int target) {
  int64_t value = 0;
  OSC_RETURN_IF_ERROR(window.Lock(LockType::kExclusive, target));
  absl::Status status = window.GetBytes(&value, sizeof value, target, 0);
  status.Update(window.Unlock(target));
  if (!status.ok()) return status;
  return value;
}

// A window that takes the stream on every transport, and holds 42.
struct Cell {
  explicit Cell(ForkedRank& self)
      : window(UntypedWindow::Create(self.world(), &value, sizeof value, sizeof value).value()) {}
  int64_t value = 42;
  UntypedWindow window;
};

class Survival : public testing::TestWithParam<Routes> {};

TEST_P(Survival, FreeWithAnOpenEpochDoesNotWaitForRanksThatWaitForIt) {
  RunJob(4, GetParam(), [](ForkedRank& self) {
    Cell cell(self);
    self.Kill(2);
    if (self.rank() == 0) {
      ASSERT_OK(cell.window.LockAll());
      absl::Status status = cell.window.GetBytes(&cell.value, sizeof cell.value, 2, 0);
      status.Update(cell.window.Flush(2));
      EXPECT_THAT(status, NamesRank(2));
    } else {
      EXPECT_THAT(cell.window.Start(std::array{0}), NamesRank(2));
    }
    EXPECT_THAT(cell.window.Free(), NamesRank(2));
  });
}

TEST_P(Survival, FenceNoticesADeathBehindARankThatComputes) {
  RunJob(3, GetParam(), [](ForkedRank& self) {
    Cell cell(self);
    self.Kill(1);
    if (self.rank() == 0) {
      EXPECT_THAT(cell.window.Fence(), NamesRank(1));
    }
    self.Meet();
  });
}

TEST_P(Survival, WaitNoticesADeathBehindARankThatComputes) {
  RunJob(3, GetParam(), [](ForkedRank& self) {
    Cell cell(self);
    if (self.rank() == 0) {
      ASSERT_OK(cell.window.Post(std::array{1, 2}));
    }
    self.Kill(2);
    if (self.rank() == 0) {
      EXPECT_THAT(cell.window.Wait(), NamesRank(2));
    }
    self.Meet();
  });
}

TEST_P(Survival, RankThatGivesUpOnAGroupLeavesNoneWaiting) {
  RunJob(5, GetParam(), [](ForkedRank& self) {
    const World& world = self.world();
    self.Kill(3);
    // Each rank makes a different number of calls.
    for (int call = 0; call <= self.rank(); ++call) EXPECT_THAT(world.Barrier(), NamesRank(3));
  });
}

TEST_P(Survival, StoppedRankIsNotDead) {
  // .ci/full stops it for 10 s.
  const char* const seconds = std::getenv("STOP_SECONDS");
  const auto stop = static_cast<unsigned>(seconds != nullptr ? std::atoi(seconds) : 0);
  RunJob(3, GetParam(), [&](ForkedRank& self) {
    if (stop != 0) setenv("OSC_TCP_TIMEOUT", "2", /*replace=*/1);
    // More than the sockets hold, so that their windows close.
    std::vector<int64_t> cells(2 << 20, self.rank());
    const size_t bytes = cells.size() * sizeof cells[0];
    ASSERT_OK_AND_ASSIGN(auto window,
                         UntypedWindow::Create(self.world(), cells.data(), int64_t(bytes), 1));
    ASSERT_OK(window.Fence());
    self.Meet();
    if (self.rank() == 2) {
      kill(self.pid_of(1), SIGSTOP);
      usleep(stop * 1'000'000 + 100'000);
      kill(self.pid_of(1), SIGCONT);
    }
    if (self.rank() == 0) {
      usleep(20'000);
      ASSERT_OK(window.PutBytes(cells.data(), bytes, 1, 0));
    }
    ASSERT_OK(window.Fence());
    EXPECT_EQ(std::ranges::count(cells, self.rank() == 2 ? 2 : 0), std::ssize(cells));
    EXPECT_OK(window.Free());
  });
}

TEST_P(Survival, ForkedChildDoesNotHideADeath) {
  RunJob(2, GetParam(), [](ForkedRank& self) {
    Cell cell(self);
    self.Meet();
    if (self.rank() == 1) {
      const pid_t survivor = self.pid_of(0);
      if (fork() == 0) {
        while (kill(survivor, 0) == 0) usleep(10'000);
        _exit(0);
      }
      self.Die();
    }
    EXPECT_THAT(cell.window.Fence(), NamesRank(1));
  });
}

TEST_P(Survival, ForkedChildCannotDisturbTheJob) {
  RunJob(2, GetParam(), [](ForkedRank& self) {
    // Large enough for freeing it to return its pages to the kernel.
    constexpr size_t kSize = 33 << 20;
    ASSERT_OK_AND_ASSIGN(void* const memory, AllocateMemory(self.rank() == 0 ? kSize : 1));
    *static_cast<int*>(memory) = 7;
    ASSERT_OK_AND_ASSIGN(auto window, UntypedWindow::Allocate(self.world(), 8, 8));
    const int other = 1 - self.rank();
    const int64_t mine = self.rank() + 1;
    ASSERT_OK(window.Lock(LockType::kExclusive, other));
    ASSERT_OK(window.PutBytes(&mine, sizeof mine, other, 0));
    const pid_t child = fork();
    if (child == 0) {
      const auto refused = IsError(ErrorClass::kOther, "forked child");
      const int64_t wrong = -1;
      EXPECT_THAT(window.PutBytes(&wrong, sizeof wrong, other, 0), refused);
      EXPECT_THAT(window.Unlock(other), refused);
      EXPECT_THAT(window.Free(), refused);
      EXPECT_THAT(self.world().Barrier(), IsError(ErrorClass::kProcAborted, "forked child"));
      EXPECT_OK(FreeMemory(memory));
      // A job of its own works.
      const auto alone = [](const std::string& bytes) { return std::vector{bytes}; };
      const World world = World::Join({.all_gather = alone}).value();
      EXPECT_OK(UntypedWindow::Allocate(world, 8, 8).value().Free());
      std::exit(testing::Test::HasFailure() ? 1 : 0);
    }
    int status = -1;
    waitpid(child, &status, 0);
    EXPECT_EQ(status, 0);
    EXPECT_EQ(*static_cast<int*>(memory), 7);
    ASSERT_OK(window.Unlock(other));
    self.Meet();
    EXPECT_EQ(Fetch(window, self.rank()).value_or(0), other + 1);
    EXPECT_OK(window.Free());
  });
}

TEST_P(Survival, AbandonedMemoryIsReusedOnlyOnceThePeersHaveLetGo) {
  RunJob(2, GetParam(), [](ForkedRank& self) {
    const auto make = [&] { return UntypedWindow::Allocate(self.world(), 1 << 16, 1).value(); };
    std::optional<UntypedWindow> held = make();
    void* const base = held->local().base;
    const bool mapped = held->SharedQuery(1 - self.rank()).value().size != 0;
    self.Meet();
    if (self.rank() == 0) held.reset();
    std::set<void*> bases;
    for (int i = 0; i < 40; ++i) {
      const UntypedWindow abandoned = make();
      bases.insert(abandoned.local().base);
      EXPECT_TRUE(!mapped || abandoned.local().base != base);
      self.Meet();
    }
    EXPECT_LE(bases.size(), 8);
  });
}

INSTANTIATE_TEST_SUITE_P(, Survival, testing::Values(kShm, kTcp, kMixed),
                         testing::PrintToStringParamName());

bool SetLoopback(bool up) {
  ifreq request = {};
  std::strcpy(request.ifr_name, "lo");
  request.ifr_flags = up ? IFF_UP : 0;
  const transport::Descriptor any(socket(AF_INET, SOCK_DGRAM, 0));
  return ioctl(any.get(), SIOCSIFFLAGS, &request) == 0;
}

// Runs a job of two in a network namespace of its own, whose only link it may then cut.
void RunIsolated(const std::function<void(ForkedRank&)>& body) {
  RunJob(1, kTcp, [&](ForkedRank& /*outer*/) {
    ASSERT_TRUE(unshare(CLONE_NEWNET) == 0 || unshare(CLONE_NEWUSER | CLONE_NEWNET) == 0);
    ASSERT_TRUE(SetLoopback(true));
    RunJob(2, kTcp, body);
  });
}

TEST(CutLink, EndsTheSendersAndTheListenersWait) {
  RunIsolated([](ForkedRank& self) {
    setenv("OSC_TCP_TIMEOUT", "1", /*replace=*/1);
    Cell cell(self);
    self.Meet();
    if (self.rank() == 0) {
      ASSERT_TRUE(SetLoopback(false));
      EXPECT_THAT(Fetch(cell.window, 1).status(), NamesRank(1));
    } else {
      EXPECT_THAT(cell.window.Start(std::array{0}), NamesRank(0));
    }
  });
}

TEST(CutLink, LosesNothingIfMendedInTime) {
  RunIsolated([](ForkedRank& self) {
    Cell cell(self);
    self.Meet();
    if (self.rank() == 1) {
      ASSERT_TRUE(SetLoopback(false));
    }
    self.Meet();
    if (self.rank() == 0) {
      EXPECT_EQ(Fetch(cell.window, 1).value_or(0), 42);
    } else {
      usleep(300'000);
      ASSERT_TRUE(SetLoopback(true));
    }
    EXPECT_OK(cell.window.Free());
  });
}

}  // namespace
}  // namespace osc::reliability
