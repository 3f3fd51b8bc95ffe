// A job of its own for one test, which may then ruin its processes in any way.
//
//   RunJob(2, kTcp, [](ForkedRank& self) {
//     ASSERT_OK_AND_ASSIGN(auto window, UntypedWindow::Allocate(self.world(), 8, 8));
//     self.Meet();
//   });
//
// The ranks are forks of the test. It fails if one of them has a failure or dies unannounced.
#pragma once

#include <sys/types.h>

#include <functional>
#include <optional>
#include <ostream>

#include "osc/osc.h"

namespace osc::reliability {

struct Routes {
  const char* name;
  // For OSC_TRANSPORT.
  const char* transports;
  // Pretend hosts; ranks take them in turn.
  int hosts = 1;
};
inline constexpr Routes kShm = {"shm", "shm"};
inline constexpr Routes kTcp = {"tcp", "tcp"};
inline constexpr Routes kMixed = {"mixed", "shm,tcp", 2};
inline std::ostream& operator<<(std::ostream& out, const Routes& routes) {
  return out << routes.name;
}

class ForkedRank {
 public:
  struct Board;
  ForkedRank(Board& board, int rank, int size) : board_(board), rank_(rank), size_(size) {}

  int rank() const { return rank_; }
  pid_t pid_of(int rank) const;
  // Collective, and joins on the first call.
  const World& world();
  absl::StatusOr<World> Join();
  // A barrier of the living ranks that needs no memory, no descriptor and nothing of osc.
  void Meet();
  // Takes this rank out of later Meets, and lets it be killed.
  void AnnounceDeath();
  [[noreturn]] void Die();
  // Collective: `victim` dies, and the others return once it has.
  void Kill(int victim);
  void AwaitDeathOf(int victim) const;

 private:
  Board& board_;
  const int rank_;
  const int size_;
  int meetings_ = 0;
  std::optional<World> world_;
};

void RunJob(int ranks, const Routes& routes, const std::function<void(ForkedRank&)>& body);

}  // namespace osc::reliability
