#include "tools/launcher/line_forwarder.h"

#include <fcntl.h>
#include <sys/ioctl.h>

#include <array>

#include "transport/bootstrap/oscrun_protocol.h"
#include "transport/error.h"

namespace osc::launcher {
namespace {

using transport::Descriptor;

constexpr size_t kLongestHeldLine = 64 << 10;

}  // namespace

absl::StatusOr<Descriptor> LineForwarder::Open(int destination) {
  destination_ = destination;
  if (isatty(destination) != 0) return Descriptor(fcntl(destination, F_DUPFD_CLOEXEC, 0));
  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC) != 0) return SystemError("pipe");
  source_ = Descriptor(ends[0]);
  fcntl(source_.get(), F_SETFL, O_NONBLOCK);
  return Descriptor(ends[1]);
}

void LineForwarder::Forward() {
  if (!oscrun_protocol::ReadSome(source_.get(), held_)) source_ = {};
  const size_t whole_lines = held_.rfind('\n') + 1;
  Write(!source_ || held_.size() - whole_lines > kLongestHeldLine ? held_.size() : whole_lines);
}

void LineForwarder::Drain() {
  // Reading to the end would wait for any process that the rank left behind.
  int waiting = 0;
  if (source_ && ioctl(source_.get(), FIONREAD, &waiting) == 0) {
    const size_t total = held_.size() + static_cast<size_t>(waiting);
    while (held_.size() < total && oscrun_protocol::ReadSome(source_.get(), held_)) {
    }
  }
  Write(held_.size());
}

void LineForwarder::Write(size_t size) {
  // Closing the pipe passes a reader's departure on to the rank.
  if (!oscrun_protocol::WriteAll(destination_, {held_.data(), size})) source_ = {};
  held_.erase(0, size);
}

}  // namespace osc::launcher
