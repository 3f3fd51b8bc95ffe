// Reaches peers that may each have several addresses, some of them useless from here. It tries the
// first address alone for a moment, then all of them at once; the first to answer as the peer wins.
//
//   dialer.Start(peer, hello, endpoints);
//   for (Dialer::Outcome& outcome : dialer.TakeOutcomes()) ...  // once the descriptor is readable
#pragma once

#include <chrono>
#include <map>
#include <vector>

#include "absl/status/statusor.h"
#include "transport/descriptor.h"
#include "transport/tcp/handshake.h"
#include "transport/tcp/socket.h"

namespace osc::transport::tcp {

class Dialer {
 public:
  struct Outcome {
    PeerIndex peer;
    absl::StatusOr<Descriptor> socket;
  };

  // An answer must hold `own_secret`. A host has `timeout` to respond; its process has for ever.
  static absl::StatusOr<Dialer> Create(const Secret& own_secret, std::chrono::seconds timeout);

  int descriptor() const { return epoll_.descriptor(); }

  // Does nothing if the peer is being dialled already.
  void Start(PeerIndex peer, const Hello& hello, const std::vector<Endpoint>& endpoints);
  void Cancel(PeerIndex peer);

  // Whether the peer may have a Hello of ours that it has yet to answer, or has just answered.
  bool AwaitsAnswer(PeerIndex peer) const;

  std::vector<Outcome> TakeOutcomes();

 private:
  enum class Stage { kScheduled, kConnecting, kAwaitingAnswer, kAnswered, kFailed };

  struct Attempt {
    Endpoint endpoint;
    Stage stage = Stage::kScheduled;
    Clock::time_point start;
    int redials = 0;
    Descriptor socket;
    HelloReader reader;
    absl::Status failure;
  };

  struct Dial {
    Hello hello;
    std::vector<Attempt> attempts;
  };

  Dialer() = default;

  void Advance(PeerIndex peer, Dial& dial);
  absl::Status Advance(PeerIndex peer, const Hello& hello, Attempt& attempt);
  absl::Status ReadAnswer(const Hello& hello, Attempt& attempt);
  absl::Status RedialAfterHangUp(Attempt& attempt);
  // Gives up with `why` once the timeout's worth of delays is spent.
  absl::Status Redial(Attempt& attempt, const absl::Status& why);
  void Close(Attempt& attempt);

  Secret own_secret_{};
  std::chrono::seconds timeout_{};
  Epoll epoll_;
  Timer timer_;
  std::map<PeerIndex, Dial> dials_;
};

}  // namespace osc::transport::tcp
