#include "reliability/forked_job.h"

#include <gtest/gtest.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <climits>
#include <csignal>
#include <cstdio>
#include <string>

namespace osc::reliability {

struct ForkedRank::Board {
  static constexpr int kDead = INT_MAX;
  struct Seat {
    std::atomic<pid_t> pid;
    std::atomic<int> meetings;
    size_t size;
    std::array<char, 8192> bytes;
  };
  Seat& seat(int rank) { return seats.at(static_cast<size_t>(rank)); }

  std::array<Seat, 8> seats;
};

pid_t ForkedRank::pid_of(int rank) const { return board_.seat(rank).pid; }

void ForkedRank::Meet() {
  board_.seat(rank_).meetings = ++meetings_;
  for (int other = 0; other < size_; ++other) {
    while (board_.seat(other).meetings < meetings_) usleep(200);
  }
}

void ForkedRank::AnnounceDeath() { board_.seat(rank_).meetings = Board::kDead; }

void ForkedRank::Die() {
  if (testing::Test::HasFailure()) _exit(1);
  AnnounceDeath();
  while (true) raise(SIGKILL);
}

void ForkedRank::Kill(int victim) {
  Meet();
  if (rank_ == victim) Die();
  AwaitDeathOf(victim);
}

void ForkedRank::AwaitDeathOf(int victim) const {
  while (kill(pid_of(victim), 0) == 0) usleep(200);
}

absl::StatusOr<World> ForkedRank::Join() {
  const auto all_gather = [this](const std::string& mine) {
    Board::Seat& own = board_.seat(rank_);
    own.size = mine.copy(own.bytes.data(), own.bytes.size());
    Meet();
    std::vector<std::string> all;
    for (int other = 0; other < size_; ++other) {
      all.emplace_back(board_.seat(other).bytes.data(), board_.seat(other).size);
    }
    Meet();
    return all;
  };
  return World::Join({.rank = rank_, .size = size_, .all_gather = all_gather});
}

const World& ForkedRank::world() {
  if (!world_) world_ = Join().value();
  return *world_;
}

void RunJob(int ranks, const Routes& routes, const std::function<void(ForkedRank&)>& body) {
  using Board = ForkedRank::Board;
  void* const memory =
      mmap(nullptr, sizeof(Board), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  ASSERT_NE(memory, MAP_FAILED);
  Board& board = *new (memory) Board();
  std::fflush(nullptr);
  std::vector<pid_t> running;
  for (int rank = 0; rank < ranks; ++rank) {
    running.push_back(fork());
    ASSERT_GE(running.back(), 0);
    if (running.back() != 0) continue;
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    board.seat(rank).pid = getpid();
    setenv("OSC_TRANSPORT", routes.transports, /*replace=*/1);
    setenv("OSC_HOST", std::to_string(rank % routes.hosts).c_str(), /*replace=*/1);
    {
      SCOPED_TRACE("rank " + std::to_string(rank));
      ForkedRank self(board, rank, ranks);
      body(self);
      // A rank that left early would look like a death.
      if (!testing::Test::HasFailure()) self.Meet();
    }
    std::fflush(nullptr);
    _exit(testing::Test::HasFailure() ? 1 : 0);
  }
  bool failed = false;
  for (int left = ranks; left > 0; --left) {
    int status = 0;
    const auto ended = std::ranges::find(running, wait(&status));
    ASSERT_NE(ended, running.end());
    *ended = 0;
    const int rank = static_cast<int>(ended - running.begin());
    const bool announced = board.seat(rank).meetings == Board::kDead;
    const bool killed = WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL;
    if (status == 0 || (announced && killed) || std::exchange(failed, true)) continue;
    ADD_FAILURE() << "rank " << rank << " ended with wait status " << status;
    for (const pid_t pid : running) {
      if (pid != 0) kill(pid, SIGKILL);
    }
  }
  munmap(memory, sizeof(Board));
}

}  // namespace osc::reliability
