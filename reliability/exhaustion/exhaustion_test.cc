// Ranks that run out of something, through limits on their own processes. Each call must work, or
// fail with its cause on every rank that depends on it.
#include <fcntl.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/time.h>

#include <array>
#include <csignal>
#include <fstream>
#include <thread>

#include "osc/testing.h"
#include "reliability/forked_job.h"
#include "reliability/workload.h"

namespace osc::reliability {
namespace {

constexpr int kMostDescriptors = 64;

// Lowers a limit of this process for a while.
class Limit {
 public:
  Limit(__rlimit_resource_t resource, rlim_t value) : resource_(resource) {
    getrlimit(resource, &before_);
    const rlimit lowered = {value, before_.rlim_max};
    EXPECT_EQ(setrlimit(resource, &lowered), 0);
  }
  ~Limit() { setrlimit(resource_, &before_); }

 private:
  __rlimit_resource_t resource_;
  rlimit before_{};
};

// Takes all of the process's descriptors but `left`.
class DescriptorHog {
 public:
  explicit DescriptorHog(size_t left = 0) {
    for (int fd = 0; (fd = dup(STDERR_FILENO)) >= 0;) taken_.push_back(fd);
    for (; left > 0; --left, taken_.pop_back()) close(taken_.back());
  }
  ~DescriptorHog() {
    for (const int fd : taken_) close(fd);
  }

 private:
  Limit limit_{RLIMIT_NOFILE, kMostDescriptors};
  std::vector<int> taken_;
};

// Takes all memory that malloc can give this thread in pieces of a page or more.
class MemoryHog {
 public:
  MemoryHog() {
    while (void* const piece = std::malloc(4096)) last_ = new (piece) void*(last_);
  }
  ~MemoryHog() {
    while (last_ != nullptr) std::free(std::exchange(last_, *static_cast<void**>(last_)));
  }

  static rlim_t AddressSpace() {
    rlim_t pages = 0;
    std::ifstream("/proc/self/statm") >> pages;
    return pages * static_cast<rlim_t>(getpagesize());
  }

 private:
  Limit limit_{RLIMIT_AS, AddressSpace()};
  void* last_ = nullptr;
};

void Forbid(uint32_t system_call) {
  std::array<sock_filter, 4> code = {{
      BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, nr)),
      BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, system_call, 0, 1),
      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM),
      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
  }};
  const sock_fprog program = {code.size(), code.data()};
  ASSERT_EQ(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0), 0);
  ASSERT_EQ(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program), 0);
}

// Every scenario, with blocks of over 128 KiB in the transfers. `midway` runs after a first round.
void RunWorkloads(const Group& group, const std::function<void()>& midway = [] {}) {
  std::vector<std::unique_ptr<Workload>> workloads;
  for (size_t scenario = 0; scenario < kScenarioNames.size(); ++scenario) {
    for (const Flavor flavor : {Flavor::kAllocate, Flavor::kCreate}) {
      ASSERT_OK_AND_ASSIGN(workloads.emplace_back(),
                           Workload::Make(group, {static_cast<Scenario>(scenario), flavor, 2}));
      ASSERT_OK(workloads.back()->Round());
    }
  }
  midway();
  for (const auto& workload : workloads) {
    for (int round = 0; round < 4; ++round) ASSERT_OK(workload->Round());
    ASSERT_OK(workload->Audit());
    ASSERT_OK(workload->Free());
  }
}

// A window of six ranks, of which 0 and 3 have not yet sent each other anything.
struct Strangers {
  explicit Strangers(ForkedRank& self)
      : window(UntypedWindow::Create(self.world(), &value, sizeof value, sizeof value).value()) {
    self.Meet();
  }
  absl::Status FetchFrom(int target) {
    int64_t fetched = 0;
    OSC_RETURN_IF_ERROR(window.Lock(LockType::kShared, target));
    absl::Status status = window.GetBytes(&fetched, sizeof fetched, target, 0);
    status.Update(window.Unlock(target));
    EXPECT_TRUE(!status.ok() || fetched == 42);
    return status;
  }

  static constexpr int kRanks = 6;
  int64_t value = 42;
  UntypedWindow window;
};

class Exhaustion : public testing::TestWithParam<Routes> {};

TEST_P(Exhaustion, WindowThatCannotBeBackedFailsOnAllRanksAndCanBeRetried) {
  RunJob(3, GetParam(), [](ForkedRank& self) {
    RunWorkloads(self.world(), [&] {
      for (const auto resource : {RLIMIT_AS, RLIMIT_FSIZE}) {
        std::optional<Limit> limit;
        const rlim_t used = resource == RLIMIT_AS ? MemoryHog::AddressSpace() : 0;
        if (self.rank() == 1) limit.emplace(resource, used + (8 << 20));
        EXPECT_THAT(
            UntypedWindow::Allocate(self.world(), self.rank() == 1 ? 16 << 20 : 8, 1).status(),
            IsError(ErrorClass::kNoMem, "rank 1"));
      }
    });
  });
}

TEST_P(Exhaustion, JoinWorksOrNamesTheLackOfDescriptors) {
  for (size_t left = 0; left <= 20; left += 2) {
    RunJob(2, GetParam(), [&](ForkedRank& self) {
      std::optional<DescriptorHog> hog;
      if (self.rank() == 1) hog.emplace(left);
      if (const absl::Status status = self.Join().status(); !status.ok() || left == 0) {
        EXPECT_THAT(status.ToString(), testing::HasSubstr("Too many open files"));
        EXPECT_LT(left, 20);
      }
      hog.reset();
      ASSERT_OK(self.world().Barrier());
    });
  }
}

TEST_P(Exhaustion, SignalsInterruptNothing) {
  RunJob(3, GetParam(), [](ForkedRank& self) {
    static volatile sig_atomic_t interrupted = 0;
    // Without SA_RESTART.
    struct sigaction action = {};
    action.sa_handler = [](int /*signal*/) { interrupted = 1; };
    sigaction(SIGALRM, &action, nullptr);
    const itimerval often = {{0, 100}, {0, 100}};
    setitimer(ITIMER_REAL, &often, nullptr);
    RunWorkloads(self.world());
    EXPECT_TRUE(interrupted);
  });
}

TEST_P(Exhaustion, NoLockedMemoryIsNeeded) {
  RunJob(2, GetParam(), [](ForkedRank& self) {
    // The limit would not bind root.
    for (const uint32_t call : std::array<uint32_t, 3>{SYS_mlock, SYS_mlock2, SYS_mlockall})
      Forbid(call);
    const Limit limit(RLIMIT_MEMLOCK, 0);
    RunWorkloads(self.world());
  });
}

TEST_P(Exhaustion, TargetOrOriginOutOfMemoryFailsBothEnds) {
  for (const int starved : {0, 1}) {
    RunJob(2, GetParam(), [&](ForkedRank& self) {
      // The calling thread's memory is the one that can be taken away.
      setenv("OSC_PROGRESS", "off", /*replace=*/1);
      constexpr int64_t kCells = 100'000;
      std::vector<int64_t> cells(2 * kCells, 42);
      std::vector<int64_t> fetched(kCells);
      ASSERT_OK_AND_ASSIGN(auto window,
                           UntypedWindow::Create(self.world(), cells.data(), 16 * kCells, 8));
      std::vector<int64_t> places(kCells);
      for (int64_t i = 0; i < kCells; ++i) places[size_t(i)] = 2 * i + i * i % 7 % 2;
      const Layout cell = Layout::Of<int64_t>();
      const Layout scattered = Layout::IndexedBlock(1, places, cell).value();
      ASSERT_OK(window.Fence());
      ASSERT_OK(window.GetBytes(fetched.data(), 8, 1 - self.rank(), 0));
      ASSERT_OK(window.Fence());
      self.Meet();
      absl::Status status;
      {
        std::optional<MemoryHog> hog;
        if (self.rank() == starved) hog.emplace();
        // The origin must remember its requests, and the target the layout.
        if (self.rank() == 0 && starved == 1) {
          status = window.Get({fetched.data(), kCells, cell}, {1, 0, 1, scattered});
        }
        for (size_t i = 0; self.rank() == 0 && starved == 0 && i < kCells && status.ok(); ++i) {
          status = window.GetBytes(&fetched[i], 8, 1, 0);
        }
        status.Update(window.Fence());
      }
      EXPECT_THAT(status, IsError(ErrorClass::kProcAborted, "out of memory"));
      // The farewell may still have to leave.
      for (int round = 0; round < 100; ++round, usleep(100)) self.world().Progress();
    });
  }
}

INSTANTIATE_TEST_SUITE_P(, Exhaustion, testing::Values(kShm, kTcp),
                         testing::PrintToStringParamName());

TEST(Shm, WorksWithoutDescriptors) {
  RunJob(Strangers::kRanks, kShm, [](ForkedRank& self) {
    Strangers job(self);
    const DescriptorHog hog;
    self.Meet();
    for (int target = 0; target < Strangers::kRanks; ++target) {
      // Lets the target fall asleep.
      usleep(3000);
      EXPECT_OK(job.FetchFrom(target));
    }
    EXPECT_OK(job.window.Free());
  });
}

TEST(Shm, TargetWithNoMemoryForARingIsReported) {
  RunJob(Strangers::kRanks, kShm, [](ForkedRank& self) {
    Strangers job(self);
    std::optional<Limit> limit;
    if (self.rank() == 3) limit.emplace(RLIMIT_FSIZE, 0);
    self.Meet();
    absl::Status status;
    if (self.rank() == 0) status = job.FetchFrom(3);
    self.Meet();
    limit.reset();
    if (self.rank() == 0) {
      EXPECT_THAT(status, IsError(ErrorClass::kProcAborted, "ran out of memory or descriptors"));
    }
    EXPECT_FALSE(job.window.Free().ok());
  });
}

TEST(Shm, ForbiddenCopiesBetweenProcessesFallBackToTheRing) {
  for (const uint32_t call : std::array<uint32_t, 2>{SYS_process_vm_writev, SYS_process_vm_readv}) {
    RunJob(2, kShm, [&](ForkedRank& self) {
      Forbid(call);
      RunWorkloads(self.world());
    });
    RunJob(2, kShm, [&](ForkedRank& self) { RunWorkloads(self.world(), [&] { Forbid(call); }); });
  }
}

TEST(Tcp, WaitsForDescriptorsToComeFree) {
  for (const int starved : {0, 3}) {
    RunJob(Strangers::kRanks, kTcp, [&](ForkedRank& self) {
      Strangers job(self);
      std::optional<DescriptorHog> hog;
      if (self.rank() == starved) hog.emplace();
      self.Meet();
      const std::jthread relief([&] {
        usleep(100'000);
        hog.reset();
      });
      if (self.rank() == 0) {
        EXPECT_OK(job.FetchFrom(3));
      }
      self.Meet();
      EXPECT_OK(job.window.Free());
    });
  }
}

TEST(Tcp, LastingLackOfDescriptorsIsReported) {
  for (const int starved : {0, 3}) {
    RunJob(Strangers::kRanks, kTcp, [&](ForkedRank& self) {
      setenv("OSC_TCP_TIMEOUT", "1", /*replace=*/1);
      Strangers job(self);
      std::optional<DescriptorHog> hog;
      if (self.rank() == starved) hog.emplace();
      self.Meet();
      if (self.rank() == 0) {
        EXPECT_THAT(job.FetchFrom(3),
                    IsError(ErrorClass::kProcAborted,
                            starved == 0 ? "Too many open files" : "out of descriptors"));
      }
      self.Meet();
    });
  }
}

TEST(Tcp, TinySocketBuffersLoseNothing) {
  RunJob(2, kTcp, [](ForkedRank& self) {
    RunWorkloads(self.world(), [] {
      int shrunk = 0;
      // The kernel rounds this up to its minimum.
      const int size = 1;
      for (int fd = STDERR_FILENO + 1; fd < kMostDescriptors; ++fd) {
        shrunk += setsockopt(fd, SOL_SOCKET, SO_SNDBUF, &size, sizeof size) == 0 ? 1 : 0;
      }
      EXPECT_GE(shrunk, 2);
    });
  });
}

}  // namespace
}  // namespace osc::reliability
