// This process's transports, the peers that it has met, and which transports reach which.
#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/status/statusor.h"
#include "transport/transport.h"

namespace osc::transport {

// Bit i stands for Components()[i].
using TransportSet = uint32_t;

class Directory {
 public:
  // Opens every component that is usable here. Fails if OSC_TRANSPORT names one that is not.
  static absl::StatusOr<Directory> Open();

  // Parses comma-separated names. Fails on one that is unknown or unusable here.
  absl::StatusOr<TransportSet> Parse(const std::string& names) const;
  std::string Names(TransportSet set) const;

  // What peers need to meet this process.
  absl::StatusOr<std::string> Card(bool beyond_loopback);
  // Introduces the peer to the transports, unless it is known.
  absl::StatusOr<PeerIndex> Meet(const Identity& identity, const std::string& card);
  // The transports that reach the peer; Narrow drops those on which it cannot reach back.
  TransportSet Reach(PeerIndex peer) const { return peers_[peer].reach; }
  void Narrow(PeerIndex peer, TransportSet back) { peers_[peer].reach &= back; }

  // The best transport to the peer among `wanted`, or why there is none.
  absl::StatusOr<size_t> Choose(PeerIndex peer, TransportSet wanted) const;
  // What OSC_TRANSPORT allows, here or at the peer.
  TransportSet allowed() const { return allowed_; }
  TransportSet allowed(PeerIndex peer) const { return peers_[peer].allowed; }

  const Identity& self() const { return self_; }
  size_t size() const { return transports_.size(); }
  // Null where the component is unusable, and unusable(i) says why.
  std::span<Transport* const> transports() const { return transports_; }
  const absl::Status& unusable(size_t index) const { return unusable_[index]; }
  // One that was usable at the start.
  Transport& transport(size_t index) const { return *owned_[index]; }
  // In the child of a fork: transports() is all null from now on.
  void LeaveToParent();

 private:
  struct Peer {
    TransportSet reach = 0;
    TransportSet allowed = 0;
    // Why each transport that does not reach it does not.
    std::vector<absl::Status> obstacles;
  };

  Identity self_;
  std::vector<std::unique_ptr<Transport>> owned_;
  std::vector<Transport*> transports_;
  std::vector<absl::Status> unusable_;
  TransportSet allowed_ = 0;
  std::vector<Peer> peers_;
  absl::flat_hash_map<PeerId, PeerIndex> index_of_;
};

// The same in every process, unlike absl::Hash.
uint64_t Fingerprint(const std::string& bytes);

}  // namespace osc::transport
