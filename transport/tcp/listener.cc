#include "transport/tcp/listener.h"

#include <algorithm>
#include <array>
#include <cerrno>

#include "transport/error.h"

namespace osc::transport::tcp {
namespace {

constexpr std::chrono::milliseconds kAcceptAgainDelay{10};

}  // namespace

absl::StatusOr<Listener> Listener::Create(PeerId self, std::chrono::seconds timeout) {
  Listener listener;
  listener.self_ = self;
  listener.timeout_ = timeout;
  OSC_ASSIGN_OR_RETURN(listener.card_.secret, NewSecret());
  OSC_ASSIGN_OR_RETURN(listener.epoll_, Epoll::Create());
  OSC_ASSIGN_OR_RETURN(listener.timer_, Timer::Create());
  OSC_RETURN_IF_ERROR(listener.epoll_.Watch(listener.timer_.descriptor(), EPOLLIN, 0));
  listener.spare_ = SpareDescriptor();
  return listener;
}

absl::Status Listener::Open(const Ip& ip) {
  if (std::ranges::contains(card_.endpoints, ip, &Endpoint::ip)) return absl::OkStatus();
  OSC_ASSIGN_OR_RETURN(Descriptor socket, Listen(ip));
  // Edge-triggered, so that a connection that cannot be accepted now keeps nobody awake.
  OSC_RETURN_IF_ERROR(epoll_.Watch(socket.get(), EPOLLIN | EPOLLET, 0));
  card_.endpoints.push_back(LocalEndpoint(socket));
  sockets_.push_back(std::move(socket));
  return absl::OkStatus();
}

std::vector<Caller> Listener::TakeCallers() {
  // There are few sockets, so the events only wake us, and all are tried.
  std::array<epoll_event, 2 * kMostStrangers> events;
  epoll_.Ready(events);
  timer_.Reset();

  std::vector<Caller> callers;
  strangers_.remove_if([&](Stranger& stranger) { return Identify(stranger, callers); });
  for (const Descriptor& socket : sockets_) Accept(socket, callers);
  while (!strangers_.empty() && strangers_.front().deadline <= Clock::now()) DropOldest();
  if (!strangers_.empty()) timer_.RingBy(strangers_.front().deadline);
  return callers;
}

void Listener::Accept(const Descriptor& listening, std::vector<Caller>& callers) {
  for (size_t turn = 0; turn < kMostStrangers; ++turn) {
    const int fd = accept4(listening.get(), nullptr, nullptr, SOCK_NONBLOCK | SOCK_CLOEXEC);
    if (fd < 0) {
      if (errno == EAGAIN) return;
      if (errno != EMFILE && errno != ENFILE) break;
      if (!strangers_.empty()) {
        DropOldest();
        break;
      }
      if (!HangUpOnNext(listening)) return;
      continue;
    }
    Stranger stranger{Descriptor(fd), Clock::now() + timeout_, {}};
    if (Identify(stranger, callers) || !epoll_.Watch(fd, EPOLLIN, 0).ok()) continue;
    if (strangers_.size() == kMostStrangers) DropOldest();
    strangers_.push_back(std::move(stranger));
  }
  timer_.RingBy(Clock::now() + kAcceptAgainDelay);
}

bool Listener::Identify(Stranger& stranger, std::vector<Caller>& callers) {
  const HelloReader::State state = stranger.reader.Read(stranger.socket.get());
  if (state == HelloReader::State::kIncomplete) return false;
  epoll_.Forget(stranger.socket.get());
  const Hello& hello = stranger.reader.hello();
  if (state == HelloReader::State::kComplete && hello.IsFor(self_, card_.secret)) {
    callers.push_back({hello.from, std::move(stranger.socket)});
  }
  return true;
}

// A caller left in the kernel's queue would wait for ever. This way it dials again until the
// timeout, in case descriptors come free.
bool Listener::HangUpOnNext(const Descriptor& listening) {
  spare_ = {};
  const bool called = bool(Descriptor(accept4(listening.get(), nullptr, nullptr, SOCK_CLOEXEC)));
  const bool nobody = !called && errno == EAGAIN;
  spare_ = SpareDescriptor();
  return !nobody;
}

void Listener::DropOldest() {
  epoll_.Forget(strangers_.front().socket.get());
  strangers_.pop_front();
}

}  // namespace osc::transport::tcp
