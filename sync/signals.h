// Counters that ranks raise at each other, and the barrier and PSCW handshake built on them. A
// signal is an atomic add where the peer's control block is mapped, and otherwise a record that
// follows the data. Used under the engine's lock.
#pragma once

#include <cstdint>
#include <span>

#include "absl/container/flat_hash_map.h"
#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "sync/control.h"
#include "sync/standing.h"
#include "transport/port.h"

namespace osc::sync {

class Signals final : private transport::Handler {
 public:
  explicit Signals(transport::Port& port);

  // O(log P) rounds. If a rank enters with an error, the barrier fails on all.
  absl::Status Barrier(const absl::Status& objection);

  // With `urgent` false the posts may wait for the next batch.
  absl::Status Post(std::span<const int> origins, bool urgent);
  // With `wait` false the caller vouches for the posts, which are only counted.
  absl::Status AwaitPosts(std::span<const int> targets, bool wait);
  absl::Status Complete(std::span<const int> targets);
  absl::Status AwaitCompletes(std::span<const int> origins);
  absl::StatusOr<bool> TestCompletes(std::span<const int> origins);

  uint32_t barriers() const { return barriers_; }
  void Describe(Standing& standing) const;

 private:
  enum class Counter : uint8_t { kArrival, kPost, kComplete };
  struct Signal {
    Counter counter;
    uint8_t round = 0;
    uint64_t veto = 0;
  };
  // What this rank has done toward a peer, to compare with what the peer has signalled.
  struct Tally {
    uint32_t starts = 0;
    uint32_t posts = 0;
  };

  bool Handle(transport::Server& server, const transport::Record& record,
              std::span<const std::byte> body) override;
  static void Raise(Control& control, int sender, const Signal& signal);
  void Send(int rank, const Signal& signal);
  absl::Status AwaitSent(std::span<const int> ranks);
  absl::Status Await(const std::atomic<uint32_t>& counter, uint32_t count, int rank,
                     absl::FunctionRef<absl::Status()> survey);
  absl::Status AwaitEach(std::span<const int> ranks, std::atomic<uint32_t> PeerWords::* counter,
                         uint32_t Tally::* count);
  absl::Status AwaitArrival(uint32_t barrier, size_t round);
  absl::Status CheckDue(const std::atomic<uint32_t>& counter, uint32_t count, int rank);
  Control& mine() const { return *ControlOf(port_, port_.rank()); }

  transport::Port& port_;
  uint32_t barriers_ = 0;
  absl::flat_hash_map<int, Tally> tallies_;
};

}  // namespace osc::sync
