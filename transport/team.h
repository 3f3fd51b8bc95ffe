// An ordered set of processes that can exchange small data collectively, to make windows.
#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "transport/bootstrap/bootstrap.h"
#include "transport/engine.h"

namespace osc::transport {

// The methods take the engine's lock themselves.
class Team {
 public:
  // Collective. Succeeds on all ranks or on none.
  static absl::StatusOr<Team> Join(const Bootstrap& bootstrap);

  // Refuses ranks that are out of range or listed twice.
  absl::Status CheckRanks(std::span<const int> ranks) const;
  // Local. Teams made with equal ranks and tags are the same team.
  Team Subset(std::span<const int> ranks, uint64_t tag) const;

  // Collective, in O(log size) rounds. If any rank passes an error, all get the first such error.
  // Once a member is lost, it fails for good, and without waiting for ranks that do not call it.
  absl::StatusOr<std::vector<std::string>> AllGather(const absl::StatusOr<std::string>& mine) const;

  // Negative if this process is not a member.
  int rank() const { return rank_; }
  int size() const { return static_cast<int>(peers_.size()); }
  PeerIndex peer(int rank) const { return peers_[static_cast<size_t>(rank)]; }
  const std::shared_ptr<Engine>& engine() const { return engine_; }

 private:
  absl::StatusOr<Link*> LinkTo(int rank) const;
  absl::Status Send(int rank, const GatherKey& key, const std::string& bytes) const;
  absl::StatusOr<std::string> Receive(int rank, const GatherKey& key) const;
  absl::Status Health() const;
  absl::Status Break(const absl::Status& why) const;

  std::shared_ptr<Engine> engine_;
  std::vector<PeerIndex> peers_;
  int rank_ = -1;
  uint64_t context_ = 0;
};

// Names the rank behind a link that is not healthy.
absl::Status RankIsGone(int rank, const absl::Status& why);

}  // namespace osc::transport
