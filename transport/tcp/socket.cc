#include "transport/tcp/socket.h"

#include <linux/sockios.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <sys/timerfd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <string_view>
#include <vector>

#include "transport/error.h"

namespace osc::transport::tcp {
namespace {

using std::chrono::milliseconds;
using std::chrono::seconds;

void SetOption(const Descriptor& socket, int level, int name, int64_t value) {
  const int narrow = static_cast<int>(value);
  setsockopt(socket.get(), level, name, &narrow, sizeof narrow);
}

// BBR spreads a burst out at the rate that it has seen so far. Requests and replies leave a link
// idle between them, so that rate is low, and a transfer can take three times as long. Any user may
// choose Reno.
void AvoidPacing(int socket) {
  std::array<char, 16> name = {};
  socklen_t size = name.size();
  getsockopt(socket, IPPROTO_TCP, TCP_CONGESTION, name.data(), &size);
  if (!std::string_view(name.data(), name.size()).starts_with("bbr")) return;
  constexpr std::string_view kReno = "reno";
  setsockopt(socket, IPPROTO_TCP, TCP_CONGESTION, kReno.data(), kReno.size());
}

Descriptor NewSocket(const SocketAddress& address) {
  Descriptor made(socket(address.storage.ss_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
  if (made) AvoidPacing(made.get());
  return made;
}

Endpoint LocalEndpointOf(int socket) {
  SocketAddress address;
  getsockname(socket, address.get(), &address.size);
  return Endpoint::From(*address.get());
}

// Drops some input, and tells whether output could still be lost by closing.
bool OutputIsOnItsWay(int socket) {
  std::array<char, 16384> dropped;
  const ssize_t size = recv(socket, dropped.data(), dropped.size(), 0);
  if (size == 0 || (size < 0 && errno != EAGAIN && errno != EINTR)) return false;
  // Loopback loses nothing once it is sent, so a delayed acknowledgement is not worth the wait.
  const unsigned queue = LocalEndpointOf(socket).ip.is_loopback() ? SIOCOUTQNSD : SIOCOUTQ;
  int bytes = 0;
  return ioctl(socket, queue, &bytes) == 0 && bytes > 0;
}

}  // namespace

absl::StatusOr<Descriptor> Listen(const Ip& ip) {
  const Endpoint endpoint{.ip = ip};
  SocketAddress address = endpoint.ToSocketAddress();
  Descriptor socket = NewSocket(address);
  if (!socket || bind(socket.get(), address.get(), address.size) != 0 ||
      listen(socket.get(), SOMAXCONN) != 0) {
    return SystemError("cannot listen on " + endpoint.ToString());
  }
  return socket;
}

Endpoint LocalEndpoint(const Descriptor& socket) { return LocalEndpointOf(socket.get()); }

absl::StatusOr<Descriptor> StartConnecting(const Endpoint& endpoint, seconds timeout) {
  SocketAddress address = endpoint.ToSocketAddress();
  Descriptor socket = NewSocket(address);
  if (!socket) return SystemError(endpoint.ToString());
  Configure(socket, timeout);
  SetOption(socket, IPPROTO_TCP, TCP_USER_TIMEOUT, milliseconds(timeout).count());
  if (connect(socket.get(), address.get(), address.size) != 0 && errno != EINPROGRESS &&
      errno != EINTR) {
    return SystemError(endpoint.ToString());
  }
  return socket;
}

void Configure(const Descriptor& socket, seconds timeout) {
  constexpr int64_t kMostKeepaliveProbes = 4;
  const int64_t interval = std::max<int64_t>(timeout.count() / (kMostKeepaliveProbes + 1), 1);
  SetOption(socket, IPPROTO_TCP, TCP_NODELAY, 1);
  // This would also end the connection to a live peer whose window stays closed.
  SetOption(socket, IPPROTO_TCP, TCP_USER_TIMEOUT, 0);
  SetOption(socket, IPPROTO_TCP, TCP_KEEPIDLE, interval);
  SetOption(socket, IPPROTO_TCP, TCP_KEEPINTVL, interval);
  SetOption(socket, IPPROTO_TCP, TCP_KEEPCNT, std::max<int64_t>(timeout.count() / interval - 1, 1));
  SetOption(socket, SOL_SOCKET, SO_KEEPALIVE, 1);
  // From Linux 6.15 on, this bounds the time between probes of a closed window.
  constexpr int kTcpRtoMaxMs = 44;
  constexpr int64_t kLongestRtoSeconds = 120;
  SetOption(socket, IPPROTO_TCP, kTcpRtoMaxMs, 1000 * std::min(interval, kLongestRtoSeconds));
}

bool IsSilent(const Descriptor& socket, seconds timeout) {
  tcp_info info{};
  socklen_t size = sizeof info;
  if (getsockopt(socket.get(), IPPROTO_TCP, TCP_INFO, &info, &size) != 0) return false;
  if (milliseconds(info.tcpi_last_ack_recv) < timeout) return false;
  // The kernel asks a peer with a closed window ever more rarely, so a long quiet alone proves
  // nothing: a question must have had time to be answered.
  constexpr uint32_t kAnswerMilliseconds = 500;
  const bool data_unanswered = info.tcpi_unacked > 0 &&
                               info.tcpi_last_data_sent >= kAnswerMilliseconds &&
                               info.tcpi_last_data_sent < info.tcpi_last_ack_recv;
  return data_unanswered || info.tcpi_probes > 2;
}

void Linger(std::span<const int> sockets, Clock::time_point deadline) {
  std::vector<pollfd> busy;
  for (const int socket : sockets) busy.push_back({socket, POLLIN, 0});
  while (true) {
    std::erase_if(busy, [](const pollfd& each) { return !OutputIsOnItsWay(each.fd); });
    if (busy.empty() || Clock::now() >= deadline) return;
    poll(busy.data(), busy.size(), /*timeout=*/1);
  }
}

absl::StatusOr<Epoll> Epoll::Create() {
  Epoll epoll;
  epoll.epoll_ = Descriptor(epoll_create1(EPOLL_CLOEXEC));
  if (!epoll.epoll_) return SystemError("epoll_create1");
  return epoll;
}

absl::Status Epoll::Watch(int fd, uint32_t events, uint64_t tag) {
  epoll_event event{.events = events, .data = {.u64 = tag}};
  if (epoll_ctl(descriptor(), EPOLL_CTL_MOD, fd, &event) == 0 ||
      epoll_ctl(descriptor(), EPOLL_CTL_ADD, fd, &event) == 0) {
    return absl::OkStatus();
  }
  return SystemError("epoll_ctl");
}

void Epoll::Forget(int fd) { epoll_ctl(descriptor(), EPOLL_CTL_DEL, fd, nullptr); }

std::span<epoll_event> Epoll::Ready(std::span<epoll_event> events) {
  const int count = epoll_wait(descriptor(), events.data(), static_cast<int>(events.size()), 0);
  return events.first(static_cast<size_t>(std::max(count, 0)));
}

absl::StatusOr<Timer> Timer::Create() {
  Timer timer;
  timer.timer_ = Descriptor(timerfd_create(CLOCK_MONOTONIC, TFD_NONBLOCK | TFD_CLOEXEC));
  if (!timer.timer_) return SystemError("timerfd_create");
  return timer;
}

void Timer::RingBy(Clock::time_point time) {
  if (time >= due_) return;
  due_ = time;
  const auto whole = std::chrono::floor<seconds>(time.time_since_epoch());
  const std::chrono::nanoseconds rest = time.time_since_epoch() - whole;
  const itimerspec setting{.it_interval = {}, .it_value = {whole.count(), rest.count()}};
  timerfd_settime(descriptor(), TFD_TIMER_ABSTIME, &setting, nullptr);
}

void Timer::Reset() {
  due_ = Clock::time_point::max();
  const itimerspec never{};
  timerfd_settime(descriptor(), 0, &never, nullptr);
}

}  // namespace osc::transport::tcp
