// Messages between the tools of one window's ranks. They keep their order, pass requests that a
// target holds back, and count in no flush, so they do not change what the program waits for.
//
//   channel.Listen(Topic::kHang, *this);
//   channel.Send(rank, Topic::kHang, question);  // leaves with the link's next batch
//
// Used under the engine's lock.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <map>
#include <span>
#include <string>

#include "transport/port.h"
#include "transport/wire.h"

namespace osc::debug {

enum class Topic : uint8_t { kHang, kCheck };

class Listener {
 public:
  // Returns false if the message is malformed. Must not block.
  virtual bool Hear(int sender, transport::Reader& message) = 0;

 protected:
  ~Listener() = default;
};

class Channel final : private transport::Handler {
 public:
  explicit Channel(transport::Port& port) : port_(port) {
    port.Install(transport::Kind::kDebug, *this);
  }

  void Listen(Topic topic, Listener& listener) {
    listeners_[static_cast<size_t>(topic)] = &listener;
  }
  // A message to this rank is heard before the call returns.
  void Send(int rank, Topic topic, const transport::Writer& message);

  transport::Port& port() const { return port_; }

 private:
  bool Handle(transport::Server& server, const transport::Record& record,
              std::span<const std::byte> body) override;

  transport::Port& port_;
  std::array<Listener*, 2> listeners_ = {};
  // By sender, the start of a message that takes several records.
  std::map<int, std::string> partial_;
};

}  // namespace osc::debug
