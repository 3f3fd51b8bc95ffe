// A transport from outside osc, on Unix datagram sockets, which are reliable and keep order.
//
// A process receives on one socket, and sends on one for each peer. Any local user can write to
// the first, so each datagram opens with a secret from the receiver's address.
#include <sys/epoll.h>
#include <sys/random.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstring>
#include <map>
#include <set>
#include <utility>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "transport/error.h"
#include "transport/transport.h"

namespace {

using osc::transport::Identity;
using osc::transport::Inbox;
using osc::transport::PeerId;
using osc::transport::PeerIndex;
using osc::transport::Transport;

constexpr size_t kMaxPayload = 64 << 10;
constexpr size_t kMaxParts = 64;
constexpr int kDatagramsPerPoll = 16;

using Secret = std::array<char, 16>;

struct Header {
  Secret secret;
  PeerId sender;
};

struct Endpoint {
  Secret secret;
  sockaddr_un name;
  socklen_t name_size;
};

int NewSocket() { return socket(AF_UNIX, SOCK_DGRAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0); }

class Datagram final : public Transport {
 public:
  explicit Datagram(const Identity& self) : self_(self) {}
  ~Datagram() override { CloseAll(); }

  absl::Status Listen() {
    own_.name.sun_family = AF_UNIX;
    own_.name_size = sizeof own_.name;
    auto* const name = reinterpret_cast<sockaddr*>(&own_.name);
    epoll_event readable{.events = EPOLLIN, .data = {}};
    // With no name given, the kernel picks an unused one.
    const bool listening = bind(socket_, name, sizeof(sa_family_t)) == 0 &&
                           getsockname(socket_, name, &own_.name_size) == 0 &&
                           getentropy(own_.secret.data(), own_.secret.size()) == 0 &&
                           epoll_ctl(epoll_, EPOLL_CTL_ADD, socket_, &readable) == 0;
    return listening ? absl::OkStatus() : osc::SystemError("cannot listen");
  }

  absl::StatusOr<std::string> Address(bool /*beyond_loopback*/) override {
    return std::string(reinterpret_cast<const char*>(&own_), sizeof own_);
  }

  absl::Status AddPeer(PeerIndex index, const Identity& identity,
                       const std::string& address) override {
    if (identity.network != self_.network)
      return absl::UnavailableError("it is on another network");
    if (address.size() != sizeof(Endpoint)) return absl::InvalidArgumentError("malformed address");
    std::memcpy(&peers_[index].endpoint, address.data(), address.size());
    indices_[identity.id] = index;
    return absl::OkStatus();
  }

  absl::StatusOr<size_t> Send(PeerIndex index, std::span<const iovec> parts) override {
    Peer& peer = peers_.at(index);
    if (peer.socket < 0) OSC_RETURN_IF_ERROR(Connect(index));
    if (peer.gone) return size_t{0};

    Header header{peer.endpoint.secret, self_.id};
    std::vector<iovec> pieces = {{&header, sizeof header}};
    size_t size = 0;
    for (const iovec& part : parts.first(std::min(parts.size(), kMaxParts))) {
      pieces.push_back({part.iov_base, std::min(part.iov_len, kMaxPayload - size)});
      size += pieces.back().iov_len;
    }
    size_t offered = 0;
    for (const iovec& part : parts) offered += part.iov_len;

    if (writev(peer.socket, pieces.data(), static_cast<int>(pieces.size())) < 0) {
      if (errno == ECONNREFUSED) {
        MarkGone(index);
        return size_t{0};
      }
      if (errno != EAGAIN) return osc::SystemError("cannot send");
      size = 0;
    }
    if (size < offered) {
      epoll_event room{.events = EPOLLOUT | EPOLLONESHOT, .data = {}};
      epoll_ctl(epoll_, EPOLL_CTL_MOD, peer.socket, &room);
    }
    return size;
  }

  bool Poll(Inbox& inbox) override {
    std::array<epoll_event, 16> events;
    const bool woken = epoll_wait(epoll_, events.data(), events.size(), 0) > 0;
    if (!woken && unreported_.empty()) return false;
    for (int i = 0; i < kDatagramsPerPoll; ++i) {
      if (ReceiveOne(inbox)) continue;
      // The queue is empty, so all that the dead sent has been delivered.
      for (const PeerIndex index : std::exchange(unreported_, {})) {
        inbox.Lost(index, osc::Error(osc::ErrorClass::kProcAborted, "its socket has closed"));
      }
      break;
    }
    return true;
  }

  int descriptor() const override { return epoll_; }
  bool Arm() override { return unreported_.empty(); }
  void Probe(PeerIndex index) override { Connect(index).IgnoreError(); }
  void LeaveToParent() override { CloseAll(); }

 private:
  struct Peer {
    Endpoint endpoint{};
    int socket = -1;
    bool gone = false;
  };

  // Connecting again is harmless, and is refused once the peer has gone.
  absl::Status Connect(PeerIndex index) {
    Peer& peer = peers_.at(index);
    if (peer.socket < 0) {
      peer.socket = NewSocket();
      epoll_event quiet{.events = EPOLLONESHOT, .data = {}};
      if (epoll_ctl(epoll_, EPOLL_CTL_ADD, peer.socket, &quiet) != 0) {
        return osc::SystemError("cannot open a socket");
      }
    }
    const auto* const name = reinterpret_cast<const sockaddr*>(&peer.endpoint.name);
    if (connect(peer.socket, name, peer.endpoint.name_size) == 0) return absl::OkStatus();
    if (errno != ECONNREFUSED) return osc::SystemError("cannot connect");
    MarkGone(index);
    return absl::OkStatus();
  }

  void MarkGone(PeerIndex index) {
    if (!std::exchange(peers_.at(index).gone, true)) unreported_.insert(index);
  }

  bool ReceiveOne(Inbox& inbox) {
    Header header{};
    const std::array<iovec, 2> pieces = {{{&header, sizeof header}, {&payload_, kMaxPayload}}};
    const ssize_t size = readv(socket_, pieces.data(), pieces.size());
    if (size < 0) return false;
    const auto sender = indices_.find(header.sender);
    if (std::cmp_greater(size, sizeof header) && header.secret == own_.secret &&
        sender != indices_.end()) {
      inbox.Receive(sender->second, {payload_.data(), static_cast<size_t>(size) - sizeof header});
    }
    return true;
  }

  void CloseAll() {
    for (const auto& [index, peer] : peers_) {
      if (peer.socket >= 0) close(peer.socket);
    }
    close(socket_);
    close(epoll_);
  }

  const Identity self_;
  const int socket_ = NewSocket();
  const int epoll_ = epoll_create1(EPOLL_CLOEXEC);
  Endpoint own_{};
  std::map<PeerIndex, Peer> peers_;
  std::map<PeerId, PeerIndex> indices_;
  std::set<PeerIndex> unreported_;
  std::array<std::byte, kMaxPayload> payload_;
};

absl::StatusOr<std::unique_ptr<Transport>> Open(const Identity& self) {
  auto transport = std::make_unique<Datagram>(self);
  OSC_RETURN_IF_ERROR(transport->Listen());
  return transport;
}

const bool kRegistered =
    osc::transport::Register({.name = "datagram", .priority = 20, .open = Open});

}  // namespace
