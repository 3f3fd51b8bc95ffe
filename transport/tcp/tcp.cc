// The "tcp" transport: one connection to each peer that is used, read straight into its destination
// where the inbox knows it.
#include <sys/socket.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <climits>
#include <optional>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "transport/error.h"
#include "transport/settings.h"
#include "transport/tcp/connector.h"
#include "transport/tcp/socket.h"
#include "transport/transport.h"

namespace osc::transport::tcp {
namespace {

constexpr uint64_t kConnectorTag = UINT64_MAX;
constexpr size_t kBufferSize = 64 << 10;

// How often a spinning thread asks epoll when that can only bring news of new connections.
constexpr std::chrono::microseconds kQuietCheckInterval{50};
// Without a connection Poll makes no system call, so even the clock is worth skipping.
constexpr unsigned kIdlePollsPerClockRead = 8;

// Whether the call may succeed later. The kernel's own buffers can run out for a while.
bool IsPassing(int error) {
  return error == EAGAIN || error == EINTR || error == ENOBUFS || error == ENOMEM;
}

absl::Status ConnectionError() {
  return Error(ErrorClass::kProcAborted, std::string(SystemError("TCP connection").message()));
}

class TcpTransport final : public Transport {
 public:
  TcpTransport(std::chrono::seconds timeout, Epoll epoll, Connector connector)
      : timeout_(timeout), epoll_(std::move(epoll)), connector_(std::move(connector)) {}

  ~TcpTransport() override {
    std::vector<int> sockets;
    for (const Stream& stream : streams_) {
      if (stream.socket && stream.failure.ok()) sockets.push_back(stream.socket.get());
    }
    Linger(sockets, Clock::now() + timeout_);
  }

  absl::StatusOr<std::string> Address(bool beyond_loopback) override {
    return connector_.Address(beyond_loopback);
  }

  absl::Status AddPeer(PeerIndex peer, const Identity& identity,
                       const std::string& address) override {
    if (peer >= streams_.size()) streams_.resize(peer + size_t{1});
    return connector_.AddPeer(peer, identity, address);
  }

  absl::StatusOr<size_t> Send(PeerIndex peer, std::span<const iovec> parts) override {
    Stream& stream = streams_[peer];
    if (!stream.socket) [[unlikely]] {
      if (!stream.failure.ok()) return stream.failure;
      connector_.Connect(peer);
      return 0;
    }
    const ssize_t sent = Write(stream.socket.get(), parts);
    if (sent < 0 && !IsPassing(errno)) [[unlikely]] {
      // What the peer sent before it went may still be unread, so Poll reports the loss.
      Abandon(stream, ConnectionError());
      return 0;
    }
    const auto taken = static_cast<size_t>(std::max<ssize_t>(sent, 0));
    size_t offered = 0;
    for (const iovec& part : parts) offered += part.iov_len;
    if (taken < offered) SetAwaitsRoom(peer, true);
    return taken;
  }

  bool Poll(Inbox& inbox) override {
    const bool heard = hot_ && Read(*hot_, inbox);
    return (ShouldCheckEpoll(heard) && CheckEpoll(inbox)) || heard;
  }

  int descriptor() const override { return epoll_.descriptor(); }
  void Disarm() override { check_due_ = true; }

  void Probe(PeerIndex peer) override {
    Stream& stream = streams_[peer];
    if (!stream.failure.ok()) return;
    if (!stream.socket) {
      connector_.Connect(peer);
    } else if (IsSilent(stream.socket, timeout_)) {
      Abandon(stream, Error(ErrorClass::kProcAborted,
                            absl::StrCat("its host has not answered for ", timeout_.count(),
                                         " s (OSC_TCP_TIMEOUT)")));
    }
  }

  void LeaveToParent() override {
    streams_.clear();
    [[maybe_unused]] const Connector closed_connector = std::move(connector_);
    epoll_ = {};
  }

 private:
  struct Stream {
    Descriptor socket;
    // Why the stream has ended or, while the socket is open, why it is about to.
    absl::Status failure;
    bool awaits_room = false;
  };

  static ssize_t Write(int socket, std::span<const iovec> parts) {
    if (parts.size() == 1) return send(socket, parts[0].iov_base, parts[0].iov_len, MSG_NOSIGNAL);
    msghdr message{};
    message.msg_iov = const_cast<iovec*>(parts.data());
    message.msg_iovlen = std::min<size_t>(parts.size(), IOV_MAX);
    return sendmsg(socket, &message, MSG_NOSIGNAL);
  }

  // Makes the socket readable, up to an end of file after what has arrived.
  static void Abandon(Stream& stream, const absl::Status& why) {
    stream.failure.Update(why);
    shutdown(stream.socket.get(), SHUT_RDWR);
  }

  void SetAwaitsRoom(PeerIndex peer, bool awaits_room) {
    Stream& stream = streams_[peer];
    if (std::exchange(stream.awaits_room, awaits_room) == awaits_room) return;
    Watch(peer);
  }

  void Watch(PeerIndex peer) {
    Stream& stream = streams_[peer];
    const uint32_t events = stream.awaits_room ? EPOLLIN | EPOLLOUT : EPOLLIN;
    const absl::Status status = epoll_.Watch(stream.socket.get(), events, peer);
    if (status.ok()) return;
    Abandon(stream, status);
    hot_ = peer;
  }

  bool ShouldCheckEpoll(bool heard_from_hot_peer) {
    if (std::exchange(check_due_, false)) return true;
    if (!hot_) {
      if (connections_ > 0) return true;
      if (++idle_polls_ % kIdlePollsPerClockRead != 0) return false;
    } else if (!heard_from_hot_peer && (connections_ > 1 || streams_[*hot_].awaits_room)) {
      return true;
    }
    const Clock::time_point now = Clock::now();
    // The caller is about to answer the hot peer, so a check that is only due waits one more Poll.
    if (now < next_check_) return false;
    next_check_ = now + kQuietCheckInterval;
    check_due_ = heard_from_hot_peer;
    return !heard_from_hot_peer;
  }

  bool CheckEpoll(Inbox& inbox) {
    bool happened = false;
    std::array<epoll_event, 32> events;
    for (const epoll_event& event : epoll_.Ready(events)) {
      if (event.data.u64 == kConnectorTag) {
        happened |= AdoptConnections(inbox);
        continue;
      }
      const auto peer = static_cast<PeerIndex>(event.data.u64);
      if ((event.events & EPOLLOUT) != 0) {
        SetAwaitsRoom(peer, false);
        happened = true;
      }
      if ((event.events & ~uint32_t{EPOLLOUT}) != 0) happened |= Read(peer, inbox);
    }
    return happened;
  }

  bool AdoptConnections(Inbox& inbox) {
    std::vector<Dialer::Outcome> outcomes = connector_.TakeOutcomes();
    for (auto& [peer, socket] : outcomes) {
      if (!socket.ok()) {
        streams_[peer].failure = socket.status();
        inbox.Lost(peer, socket.status());
        continue;
      }
      streams_[peer].socket = *std::move(socket);
      ++connections_;
      hot_ = peer;
      Watch(peer);
    }
    return !outcomes.empty();
  }

  bool Read(PeerIndex peer, Inbox& inbox) {
    const int socket = streams_[peer].socket.get();
    const std::span<std::byte> landing = inbox.Landing(peer);
    std::array<iovec, 2> parts{{{landing.data(), landing.size()}, {buffer_.data(), kBufferSize}}};
    const ssize_t result = landing.empty() ? recv(socket, buffer_.data(), kBufferSize, 0)
                                           : readv(socket, parts.data(), parts.size());
    if (result < 0 && IsPassing(errno)) return false;
    if (result <= 0) [[unlikely]] {
      End(peer,
          result < 0 ? ConnectionError()
                     : Error(ErrorClass::kProcAborted, "it closed its TCP connection"),
          inbox);
      return true;
    }
    hot_ = peer;
    const auto size = static_cast<size_t>(result);
    const size_t landed = std::min(size, landing.size());
    if (landed > 0) inbox.Landed(peer, landed);
    if (size > landed) inbox.Receive(peer, std::span(buffer_).first(size - landed));
    return true;
  }

  void End(PeerIndex peer, const absl::Status& why, Inbox& inbox) {
    Stream& stream = streams_[peer];
    stream.failure.Update(why);
    epoll_.Forget(stream.socket.get());
    stream.socket = {};
    --connections_;
    if (hot_ == peer) hot_.reset();
    inbox.Lost(peer, stream.failure);
  }

  const std::chrono::seconds timeout_;
  Epoll epoll_;
  Connector connector_;
  std::vector<Stream> streams_;
  size_t connections_ = 0;
  // The connected peer that was last heard from. Reading it saves asking epoll first.
  std::optional<PeerIndex> hot_;
  bool check_due_ = false;
  unsigned idle_polls_ = 0;
  Clock::time_point next_check_;
  std::array<std::byte, kBufferSize> buffer_;
};

absl::StatusOr<std::chrono::seconds> TimeoutSetting() {
  constexpr int kLongest = 86400;
  int seconds = 0;
  if (!absl::SimpleAtoi(SettingValue("OSC_TCP_TIMEOUT"), &seconds) || seconds < 1 ||
      seconds > kLongest) {
    return BadSetting("OSC_TCP_TIMEOUT", absl::StrCat("a number of seconds from 1 to ", kLongest));
  }
  return std::chrono::seconds(seconds);
}

absl::StatusOr<std::unique_ptr<Transport>> Open(const Identity& self) {
  OSC_ASSIGN_OR_RETURN(const std::chrono::seconds timeout, TimeoutSetting());
  OSC_ASSIGN_OR_RETURN(Epoll epoll, Epoll::Create());
  OSC_ASSIGN_OR_RETURN(Connector connector, Connector::Create(self, timeout, epoll, kConnectorTag));
  return std::make_unique<TcpTransport>(timeout, std::move(epoll), std::move(connector));
}

const bool kRegistered = Register({.name = "tcp", .priority = 10, .open = &Open});

}  // namespace
}  // namespace osc::transport::tcp
