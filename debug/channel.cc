#include "debug/channel.h"

#include <algorithm>
#include <cstring>

namespace osc::debug {

using transport::Reader;

void Channel::Send(int rank, Topic topic, const transport::Writer& message) {
  if (!port_.status().ok()) return;
  const std::string& bytes = message.bytes();
  if (rank == port_.rank()) {
    Reader reader(bytes);
    listeners_[static_cast<size_t>(topic)]->Hear(rank, reader);
    return;
  }
  for (size_t done = 0; done < bytes.size(); done += transport::kPieceSize) {
    const size_t size = std::min(transport::kPieceSize, bytes.size() - done);
    transport::Record record = {.kind = transport::Kind::kDebug,
                                .flags = transport::kUnordered,
                                .a = static_cast<uint8_t>(topic),
                                .size = static_cast<uint32_t>(size)};
    if (done + size == bytes.size()) record.flags |= transport::kLast;
    std::memcpy(port_.RouteTo(rank).Tell(record), bytes.data() + done, size);
  }
}

bool Channel::Handle(transport::Server& server, const transport::Record& record,
                     std::span<const std::byte> body) {
  // The longest message holds one layout and a little more.
  constexpr size_t kMaxMessageSize = 2 * transport::Shape::kMaxEncodedSize;
  Listener* const listener = record.a < listeners_.size() ? listeners_[record.a] : nullptr;
  if (listener == nullptr) {
    server.Reject("a message for a tool that is off");
    return true;
  }
  const bool last = (record.flags & transport::kLast) != 0;
  Reader reader(body);
  std::string whole;
  if (!last || partial_.contains(server.rank())) {
    std::string& start = partial_[server.rank()];
    start += reader.TakeRest();
    if (start.size() > kMaxMessageSize) server.Reject("an oversized message for a tool");
    if (!last) return true;
    whole = std::move(partial_.extract(server.rank()).mapped());
    reader = Reader(whole);
  }
  if (!listener->Hear(server.rank(), reader)) server.Reject("a malformed message for a tool");
  return true;
}

}  // namespace osc::debug
