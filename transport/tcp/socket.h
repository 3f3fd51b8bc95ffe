// The system calls behind the TCP transport. Every descriptor is non-blocking and close-on-exec.
#pragma once

#include <sys/epoll.h>

#include <chrono>
#include <cstdint>
#include <span>

#include "absl/status/statusor.h"
#include "transport/descriptor.h"
#include "transport/tcp/endpoint.h"

namespace osc::transport::tcp {

using Clock = std::chrono::steady_clock;

// On a port of the kernel's choice.
absl::StatusOr<Descriptor> Listen(const Ip& ip);

Endpoint LocalEndpoint(const Descriptor& socket);

// The socket becomes writable when the attempt ends, at the latest after `timeout`. Until
// Configure, it also fails if what it sends waits for that long.
absl::StatusOr<Descriptor> StartConnecting(const Endpoint& endpoint, std::chrono::seconds timeout);

// For a socket that has connected: it sends at once, and fails if it is idle and the other host
// does not answer for `timeout`.
void Configure(const Descriptor& socket, std::chrono::seconds timeout);

// Whether the other host has left what was sent unanswered for `timeout`. The kernel answers for a
// process that is stopped or not reading, so neither counts.
bool IsSilent(const Descriptor& socket, std::chrono::seconds timeout);

// Closing a socket that has unread input resets it, which discards output that is still on its way.
// So this reads and drops input until the output has arrived, or until the deadline.
void Linger(std::span<const int> sockets, Clock::time_point deadline);

class Epoll {
 public:
  static absl::StatusOr<Epoll> Create();

  int descriptor() const { return epoll_.get(); }

  // Adds the descriptor, or changes its events and tag.
  absl::Status Watch(int fd, uint32_t events, uint64_t tag);
  // Needed before closing too, since a forked child may keep the socket open.
  void Forget(int fd);

  // Returns the filled start of `events`, without waiting.
  std::span<epoll_event> Ready(std::span<epoll_event> events);

 private:
  Descriptor epoll_;
};

// A descriptor that becomes readable at a set time.
class Timer {
 public:
  static absl::StatusOr<Timer> Create();

  int descriptor() const { return timer_.get(); }

  // Of several times, the earliest holds.
  void RingBy(Clock::time_point time);
  // Makes the descriptor unreadable and forgets the time.
  void Reset();

 private:
  Descriptor timer_;
  Clock::time_point due_ = Clock::time_point::max();
};

}  // namespace osc::transport::tcp
