// What two processes tell each other to get their queue pairs connected.
//
// Each publishes a Card through the bootstrap. On first use they exchange Greetings as datagrams. A
// greeting holds all that its sender knows, so one that is lost, repeated or late does no harm.
#pragma once

#include <array>
#include <cstdint>

#include "transport/transport.h"
#include "transport/verbs/adapter.h"
#include "transport/verbs/witness.h"

namespace osc::transport::verbs {

// "oscibv" and the version.
inline constexpr uint64_t kProtocol = 0x6f73'6369'6276'0001;

using Secret = std::array<uint64_t, 2>;

struct Card {
  uint64_t protocol = kProtocol;
  Secret secret{};
  uint32_t datagram_pair = 0;
  // How many messages of one peer's stream may be waiting here.
  uint32_t window = 0;
  uint16_t rails = 0;
  uint16_t ports_are_listed = 0;
  DoorAddress door;
  std::array<PortAddress, kMaxRails> ports{};
};

struct Greeting {
  enum Flag : uint32_t {
    // The sender's stream pair is connected, and may be sent to.
    kJoined = 1,
    kWantsReply = 2,
    // The sender is closing, and its stream has `messages` messages.
    kFarewell = 4,
  };

  // A pair that a refused key has broken is replaced by one of the next generation.
  struct Pair {
    uint32_t number = 0;
    uint32_t generation = 0;
  };

  Secret secret_of_receiver{};
  PeerId from = 0;
  uint32_t flags = 0;
  uint32_t messages = 0;
  uint64_t stream_pair = 0;
  // On each rail, the pair for the sender's transfers, and the one that serves the receiver's.
  std::array<Pair, kMaxRails> outgoing{};
  std::array<Pair, kMaxRails> incoming{};
};

}  // namespace osc::transport::verbs
