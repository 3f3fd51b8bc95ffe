// Windows over verbs, on two ranks: what their operations cost, and that they need no target.
#include <sys/mman.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <fstream>
#include <thread>
#include <vector>

#include "osc/testing.h"
#include "transport/verbs/spy.h"

namespace osc {
namespace {

using testing::Each;
using testing::ElementsAre;
using transport::verbs::Counts;
using transport::verbs::Spy;

constexpr size_t kElements = 1 << 15;

class VerbsJob : public JobTest {
 public:
  static void SetUpTestSuite() {
    ASSERT_OK(Spy::Install());
    JobTest::SetUpTestSuite();
  }

 protected:
  // Runs `body` on rank 0, with a zeroed window. Rank 1 waits.
  template <typename Body>
  void OnRankZero(const char* atomics, Body body) {
    ASSERT_OK_AND_ASSIGN(auto window,
                         Window<int64_t>::Allocate(world(), kElements, {{"osc_atomics", atomics}}));
    ASSERT_EQ(window.hints()["osc_atomics"], atomics);
    std::ranges::fill(window.local(), 0);
    ASSERT_OK(world().Barrier());
    if (rank() == 0) body(window);
    ASSERT_OK(world().Barrier());
    ASSERT_OK(std::move(window).Free());
  }

  // What `operations` and a flush ask of the provider, the second time.
  template <typename Operations>
  static Counts Count(Window<int64_t>& window, Operations operations) {
    auto epoch = window.LockAll();
    Counts counts;
    for (int round = 0; round < 2; ++round) {
      Spy::Take();
      operations(*epoch);
      EXPECT_OK(epoch->Flush(1));
      counts = Spy::Take();
    }
    EXPECT_OK(std::move(*epoch).Close());
    EXPECT_EQ(counts.registrations, 0);
    EXPECT_EQ(counts.messages, 0);
    return counts;
  }
};

TEST_F(VerbsJob, AContiguousTransferIsOneRequestFromTheCallersOwnMemory) {
  OnRankZero("cpu", [](Window<int64_t>& window) {
    ASSERT_OK_AND_ASSIGN(void* const allocated, AllocateMemory(kElements * 8));
    for (int64_t* const memory : {window.local().data(), static_cast<int64_t*>(allocated)}) {
      for (const size_t count : {32UL, 1024UL, 8000UL}) {
        const std::span data(memory, count);
        const Counts put = Count(window, [&](auto& epoch) { epoch.Put(1, 0, data); });
        const Counts get = Count(window, [&](auto& epoch) { epoch.Get(1, 0, data); });
        // The flush of a put adds a read.
        EXPECT_THAT((std::array{put.writes, put.reads, put.doorbells}), Each(1)) << count;
        EXPECT_THAT((std::array{get.writes, get.reads, get.doorbells}), ElementsAre(0, 1, 1));
        EXPECT_THAT((std::array{put.last_address, get.last_address}),
                    Each(reinterpret_cast<uintptr_t>(memory)));
      }
    }
    EXPECT_OK(FreeMemory(allocated));
  });
}

TEST_F(VerbsJob, ABatchOfSmallPutsGoesInlineUnderOneDoorbell) {
  OnRankZero("cpu", [](Window<int64_t>& window) {
    const Counts counts = Count(window, [](auto& epoch) {
      for (size_t i = 0; i < 60; ++i) epoch.Put(1, 2 * i, int64_t{7});
    });
    EXPECT_THAT((std::array{counts.writes, counts.inlined, counts.doorbells, counts.signalled}),
                ElementsAre(60, 60, 1, 1));
  });
}

TEST_F(VerbsJob, MemoryThatWasStillAttachedIsNotTakenForRegisteredLater) {
  constexpr size_t kBytes = kElements * sizeof(int64_t);
  // New pages each time, at the same address.
  void* memory = nullptr;
  const auto renew = [&](int64_t value) {
    memory = mmap(memory, kBytes, PROT_READ | PROT_WRITE,
                  MAP_PRIVATE | MAP_ANONYMOUS | (memory != nullptr ? MAP_FIXED : 0), -1, 0);
    std::fill_n(static_cast<int64_t*>(memory), kElements, value);
  };
  renew(1);
  ASSERT_OK_AND_ASSIGN(auto dynamic, UntypedWindow::CreateDynamic(world()));
  ASSERT_OK(dynamic.Attach(memory, kBytes));
  ASSERT_OK_AND_ASSIGN(const auto addresses, world().AllGather(reinterpret_cast<int64_t>(memory)));
  std::vector<int64_t> fetched(kElements);
  ASSERT_OK(dynamic.Fence());
  ASSERT_OK(dynamic.GetBytes(fetched.data(), kBytes, right(), addresses[size_t(right())]));
  ASSERT_OK(dynamic.Fence(kNoSucceed));
  ASSERT_OK(dynamic.Free());

  renew(2);
  ASSERT_OK_AND_ASSIGN(auto window, UntypedWindow::Create(world(), fetched.data(), kBytes, 1));
  ASSERT_OK(window.Fence());
  ASSERT_OK(window.PutBytes(memory, kBytes, right(), 0));
  ASSERT_OK(window.Fence(kNoSucceed));
  EXPECT_EQ(std::ranges::count(fetched, 2), std::ssize(fetched));
  EXPECT_OK(window.Free());
  munmap(memory, kBytes);
}

// devices_test.sh runs this where verbs cannot be had, or cannot register the window.
TEST_F(VerbsJob, RoutesCarryALargePut) {
  std::vector<int64_t> memory(1 << 19, rank());
  ASSERT_OK_AND_ASSIGN(auto window, Window<int64_t>::Create(world(), memory));
  std::printf("routes: %s\n", window.hints()["osc_transport"].c_str());
  const std::vector<int64_t> sevens(kElements, 7);
  ASSERT_OK_AND_ASSIGN(auto epoch, window.Fence());
  epoch.Put(right(), 0, std::span(sevens));
  ASSERT_OK(std::move(epoch).Close());
  EXPECT_TRUE(std::ranges::equal(std::span(memory).first(kElements), sevens));
  ASSERT_OK(std::move(window).Free());
}

void StopAndAwait(pid_t process) {
  kill(process, SIGSTOP);
  for (std::string state; state != "T"; std::this_thread::yield()) {
    std::ifstream("/proc/" + std::to_string(process) + "/stat") >> state >> state >> state;
  }
}

void UseEveryKindOfAtomic(LockEpoch<int64_t>& epoch) {
  const std::vector<int64_t> twos(3000, 2);
  std::vector<int64_t> old(twos.size(), -1);
  std::array<int64_t, 2> fetched = {-1, -1};
  epoch.Accumulate(1, 0, std::span(twos), kReplace);
  epoch.FetchAndOp(1, 0, 5, fetched[0], kSum);
  epoch.CompareAndSwap(1, 0, 7, 2, fetched[1]);
  ASSERT_OK(epoch.Flush(1));
  EXPECT_THAT(fetched, ElementsAre(2, 7));
  ASSERT_OK_AND_ASSIGN(Request sum, epoch.RequestAccumulate(1, 0, std::span(twos), kSum));
  ASSERT_OK(sum.Wait());
  ASSERT_OK_AND_ASSIGN(Request fetch,
                       epoch.RequestGetAccumulate(1, 0, std::span(twos), std::span(old), kSum));
  while (!fetch.Test().value_or(true)) std::this_thread::yield();
  EXPECT_THAT(old, Each(4));
  ASSERT_OK(epoch.Flush(1));
  ASSERT_OK_AND_ASSIGN(Request get, epoch.RequestGet(1, 0, std::span(old)));
  ASSERT_OK(get.Wait());
  EXPECT_THAT(old, Each(6));
}

TEST_F(VerbsJob, TheNicDomainNeedsNothingOfAStoppedTarget) {
  ASSERT_OK_AND_ASSIGN(const auto processes, world().AllGather(getpid()));
  OnRankZero("nic", [&](Window<int64_t>& window) {
    StopAndAwait(processes[1]);
    for (int kind = 0; kind < 3; ++kind) {
      auto epoch = kind == 0 ? window.LockAll()
                             : window.Lock(kind == 1 ? LockType::kShared : LockType::kExclusive, 1);
      EXPECT_OK(epoch.status());
      if (!epoch.ok()) break;
      UseEveryKindOfAtomic(*epoch);
      EXPECT_OK(std::move(*epoch).Close());
    }
    kill(processes[1], SIGCONT);
  });
}

}  // namespace
}  // namespace osc
