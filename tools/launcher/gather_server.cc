#include "tools/launcher/gather_server.h"

#include <sys/socket.h>

#include <algorithm>
#include <array>

#include "transport/bootstrap/oscrun_protocol.h"
#include "transport/error.h"

namespace osc::launcher {

using oscrun_protocol::Frame;
using transport::Descriptor;

absl::StatusOr<Descriptor> GatherServer::Connect(size_t rank) {
  std::array<int, 2> ends{};
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0) {
    return SystemError("socketpair");
  }
  members_[rank].socket = Descriptor(ends[0]);
  return Descriptor(ends[1]);
}

pollfd GatherServer::Interest(size_t rank) const {
  const Member& member = members_[rank];
  return {.fd = member.socket.get(),
          .events = member.unsent.empty() ? short{POLLIN} : short{POLLOUT},
          .revents = 0};
}

void GatherServer::Serve(size_t rank) {
  Member& member = members_[rank];
  if (!member.unsent.empty()) {
    const ssize_t sent = send(member.socket.get(), member.unsent.data(), member.unsent.size(),
                              MSG_DONTWAIT | MSG_NOSIGNAL);
    if (sent >= 0) member.unsent.remove_prefix(static_cast<size_t>(sent));
    if (sent < 0 && errno != EAGAIN) member.socket = {};
  } else if (!oscrun_protocol::ReadSome(member.socket.get(), member.received)) {
    member.socket = {};
  } else if (auto frame = oscrun_protocol::TakeFrame(member.received)) {
    member.contribution = std::move(frame);
    ReplyIfDecided();
  }
}

void GatherServer::Depart(size_t rank, const std::string& fate) {
  members_[rank] = {};
  members_[rank].fate = fate;
  ReplyIfDecided();
}

void GatherServer::ReplyIfDecided() {
  const auto departed = std::ranges::find_if(members_, [](auto& m) { return !m.fate.empty(); });
  auto reply = std::make_shared<std::string>();
  if (departed != members_.end()) {
    *reply = Frame(departed->fate + " without joining");
  } else if (std::ranges::all_of(members_, [](auto& m) { return m.contribution.has_value(); })) {
    *reply = Frame("");
    for (const Member& member : members_) *reply += Frame(*member.contribution);
  } else {
    return;
  }
  for (Member& member : members_) {
    if (!std::exchange(member.contribution, std::nullopt)) continue;
    member.reply = reply;
    member.unsent = *reply;
  }
}

}  // namespace osc::launcher
