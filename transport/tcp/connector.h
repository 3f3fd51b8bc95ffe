// Gets one authenticated connection to each peer, whichever end asks for it, or both at once.
//
//   connector.Connect(peer);
//   for (auto& [peer, socket] : connector.TakeOutcomes()) ...  // once `epoll` reports the tag
#pragma once

#include <chrono>
#include <map>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "transport/tcp/dialer.h"
#include "transport/tcp/listener.h"
#include "transport/transport.h"

namespace osc::transport::tcp {

class Connector {
 public:
  // Has `epoll` report `tag` whenever TakeOutcomes has work.
  static absl::StatusOr<Connector> Create(const Identity& self, std::chrono::seconds timeout,
                                          Epoll& epoll, uint64_t tag);

  // As in Transport.
  absl::StatusOr<std::string> Address(bool beyond_loopback);
  absl::Status AddPeer(PeerIndex peer, const Identity& identity, const std::string& address);

  // For a peer that was added and has had no outcome. May be repeated.
  void Connect(PeerIndex peer);

  // Each peer has at most one outcome, ever.
  std::vector<Dialer::Outcome> TakeOutcomes();

 private:
  Connector(const Identity& self, std::chrono::seconds timeout, Listener listener, Dialer dialer);

  absl::Status ReadInterfaces();
  absl::Status ListenOnLoopback();
  absl::Status ListenBeyondLoopback();
  std::vector<Endpoint> Candidates(const Identity& peer, std::vector<Endpoint> endpoints) const;
  Hello HelloTo(PeerIndex peer) const;
  bool Admit(PeerIndex peer, const Caller& caller);

  struct Contact {
    PeerId id;
    // The endpoints worth trying, the likeliest first.
    Card card;
  };

  Identity self_;
  std::chrono::seconds timeout_;
  Listener listener_;
  Dialer dialer_;
  // Empty until needed: a job on one host does without.
  std::vector<LocalAddress> local_addresses_;
  std::vector<LocalAddress> chosen_addresses_;
  // The peers that have had no outcome.
  std::map<PeerIndex, Contact> contacts_;
  std::map<PeerId, PeerIndex> indices_;
};

}  // namespace osc::transport::tcp
