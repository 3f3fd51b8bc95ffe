// Tells a dead process from a stopped one, with no connection to it and no help from it.
//
// Each process keeps a door: a listener in its kernel's RDMA connection manager that no request can
// match. The kernel turns a knock away with one reason while the door exists, and with another once
// it has gone with its process.
//
//   Knock knock(my_door.address(), their_address);
//   if (knock.Poll() == Knock::Answer::kGone) ...
#pragma once

#include <array>
#include <cstdint>

#include "transport/descriptor.h"
#include "transport/verbs/ports.h"

namespace osc::transport::verbs {

// A socket address of the family AF_INET, AF_INET6 or AF_IB.
struct DoorAddress {
  // Zero if the process has no door.
  uint32_t size = 0;
  std::array<uint8_t, 48> bytes{};
};

class Door {
 public:
  // A host without the module rdma_ucm gives an address of size zero.
  explicit Door(const Port& port);

  const DoorAddress& address() const { return address_; }

 private:
  Descriptor manager_;
  DoorAddress address_;
};

class Knock {
 public:
  enum class Answer { kNotYet, kAlive, kGone, kNever };

  Knock(const DoorAddress& from, const DoorAddress& to);

  Answer Poll();

 private:
  Descriptor manager_;
  uint32_t id_ = 0;
};

}  // namespace osc::transport::verbs
