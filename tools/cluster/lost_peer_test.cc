// A peer that is killed or stopped. The test forks it, and joins it through an all-gather of its
// own.
#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include <array>
#include <chrono>
#include <csignal>
#include <functional>
#include <optional>
#include <thread>
#include <vector>

#include "osc/osc.h"

namespace osc {
namespace {

constexpr int kPeer = 1;
constexpr std::array kJustPeer = {kPeer};

struct Job {
  Job(int rank, int socket) {
    const auto all_gather = [=](const std::string& mine) {
      // The extra byte keeps an empty packet from looking like the end.
      send(socket, mine.c_str(), mine.size() + 1, 0);
      std::string theirs(1 << 16, '\0');
      theirs.resize(static_cast<size_t>(recv(socket, theirs.data(), theirs.size(), 0) - 1));
      return rank == 0 ? std::vector{mine, theirs} : std::vector{theirs, mine};
    };
    world = World::Join({.rank = rank, .size = 2, .all_gather = all_gather}).value();
    window = UntypedWindow::Create(*world, &cell, sizeof cell, sizeof cell).value();
  }

  absl::Status FetchUnderLock() {
    OSC_RETURN_IF_ERROR(window->Lock(LockType::kExclusive, kPeer));
    OSC_RETURN_IF_ERROR(window->GetBytes(&fetched, sizeof fetched, kPeer, 0));
    return window->Unlock(kPeer);
  }

  int64_t cell = 42;
  int64_t fetched = 0;
  std::optional<World> world;
  std::optional<UntypedWindow> window;
};

class LostPeer : public testing::TestWithParam<const char*> {
 protected:
  void SetUp() override {
    setenv("OSC_TRANSPORT", GetParam(), 1);
    setenv("OSC_TCP_TIMEOUT", "1", 1);
    std::array<int, 2> ends{};
    ASSERT_EQ(socketpair(AF_UNIX, SOCK_SEQPACKET, 0, ends.data()), 0);
    peer_ = fork();
    ASSERT_GE(peer_, 0);
    if (peer_ == 0) {
      prctl(PR_SET_PDEATHSIG, SIGKILL);
      const Job job(kPeer, ends[1]);
      while (true) pause();
    }
    job_.emplace(0, ends[0]);
    for (const int end : ends) close(end);
    kill(peer_, SIGSTOP);
    waitpid(peer_, nullptr, WUNTRACED);
  }

  void TearDown() override {
    kill(peer_, SIGKILL);
    waitpid(peer_, nullptr, 0);
  }

  // Signals the stopped peer while `call` waits for it.
  absl::Status SignalDuring(int signal, std::chrono::milliseconds delay,
                            const std::function<absl::Status()>& call) const {
    const std::jthread signaller([&] {
      std::this_thread::sleep_for(delay);
      kill(peer_, signal);
    });
    return call();
  }

  void ExpectKillToEnd(const std::function<absl::Status()>& call) const {
    const absl::Status status = SignalDuring(SIGKILL, std::chrono::milliseconds(10), call);
    EXPECT_EQ(ErrorClassOf(status), ErrorClass::kProcAborted) << status;
    EXPECT_THAT(status.ToString(), testing::HasSubstr("rank 1"));
  }

  UntypedWindow& window() { return *job_->window; }

  pid_t peer_ = 0;
  std::optional<Job> job_;
};

TEST_P(LostPeer, EndsALockEpoch) {
  ExpectKillToEnd([&] { return job_->FetchUnderLock(); });
}

TEST_P(LostPeer, EndsAFlush) {
  ExpectKillToEnd([&] {
    OSC_RETURN_IF_ERROR(window().LockAll());
    OSC_RETURN_IF_ERROR(window().PutBytes(&job_->cell, sizeof(int64_t), kPeer, 0));
    return window().FlushAll();
  });
}

TEST_P(LostPeer, EndsARequest) {
  ExpectKillToEnd([&] {
    const Layout word = Layout::Of<int64_t>();
    Request request;
    OSC_RETURN_IF_ERROR(window().LockAll());
    OSC_RETURN_IF_ERROR(window().Get({&job_->fetched, 1, word}, {kPeer, 0, 1, word}, &request));
    return request.Wait();
  });
}

TEST_P(LostPeer, EndsAFence) {
  ExpectKillToEnd([&] { return window().Fence(); });
}

TEST_P(LostPeer, EndsAStart) {
  ExpectKillToEnd([&] { return window().Start(kJustPeer); });
}

TEST_P(LostPeer, EndsAWait) {
  ExpectKillToEnd([&] {
    OSC_RETURN_IF_ERROR(window().Post(kJustPeer));
    return window().Wait();
  });
}

TEST_P(LostPeer, EndsEveryLaterCollective) {
  ExpectKillToEnd([&] { return job_->world->Barrier(); });
  ExpectKillToEnd([&] { return UntypedWindow::Allocate(*job_->world, 8, 1).status(); });
  ExpectKillToEnd([&] { return window().Free(); });
}

TEST_P(LostPeer, IsNotOneThatIsStoppedForLongerThanTheTimeout) {
  const auto fetch = [&] { return job_->FetchUnderLock(); };
  EXPECT_EQ(SignalDuring(SIGCONT, std::chrono::milliseconds(2500), fetch), absl::OkStatus());
  EXPECT_EQ(job_->fetched, 42);
}

INSTANTIATE_TEST_SUITE_P(Transports, LostPeer, testing::Values("shm", "tcp"),
                         [](const auto& test) { return test.param; });

}  // namespace
}  // namespace osc
