// Accepts connections, and passes on those that open with this process's secret.
//
//   OSC_ASSIGN_OR_RETURN(auto listener, Listener::Create(self, timeout));
//   OSC_RETURN_IF_ERROR(listener.Open(ip));
//   for (Caller& caller : listener.TakeCallers()) ...  // once the descriptor is readable
#pragma once

#include <chrono>
#include <list>
#include <vector>

#include "absl/status/statusor.h"
#include "transport/descriptor.h"
#include "transport/tcp/handshake.h"
#include "transport/tcp/socket.h"

namespace osc::transport::tcp {

struct Caller {
  PeerId id;
  Descriptor socket;
};

class Listener {
 public:
  // The most connections that may be waiting to identify themselves; the oldest makes way.
  static constexpr size_t kMostStrangers = 64;

  // A connection that has not identified itself within `timeout` is dropped.
  static absl::StatusOr<Listener> Create(PeerId self, std::chrono::seconds timeout);

  // Listens on this address too, unless it does already.
  absl::Status Open(const Ip& ip);

  const Card& card() const { return card_; }
  int descriptor() const { return epoll_.descriptor(); }

  std::vector<Caller> TakeCallers();

 private:
  struct Stranger {
    Descriptor socket;
    Clock::time_point deadline;
    HelloReader reader;
  };

  Listener() = default;

  void Accept(const Descriptor& listening, std::vector<Caller>& callers);
  // Returns whether the stranger is done with, as a caller or not.
  bool Identify(Stranger& stranger, std::vector<Caller>& callers);
  void DropOldest();
  // Returns false if nobody was calling.
  bool HangUpOnNext(const Descriptor& listening);

  PeerId self_ = 0;
  std::chrono::seconds timeout_{};
  Card card_;
  Epoll epoll_;
  Timer timer_;
  Descriptor spare_;
  std::vector<Descriptor> sockets_;
  // Oldest first.
  std::list<Stranger> strangers_;
};

}  // namespace osc::transport::tcp
