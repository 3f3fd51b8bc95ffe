// Finds the ports that this process will use.
//
//   OSC_ASSIGN_OR_RETURN(std::vector<Port> ports, ChoosePorts());
#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "transport/verbs/library.h"

namespace osc::transport::verbs {

// The most ports that one process stripes across.
inline constexpr size_t kMaxRails = 4;

using Gid = std::array<uint8_t, 16>;

// Whether a RoCE GID holds an IPv4 address, in its last four bytes.
bool IsIpv4(const Gid& gid);

// For an ibv_gid_type, such as "RoCE v2".
const char* LinkName(uint32_t gid_type);

struct Port {
  bool is_ethernet() const { return attributes.link_layer == IBV_LINK_LAYER_ETHERNET; }

  // As in OSC_VERBS_DEVICES, such as "mlx5_0:1".
  std::string name;
  Handle<ibv_context> context;
  ibv_device_attr device{};
  uint8_t number = 0;
  ibv_port_attr attributes{};
  ibv_gid_entry gid_entry{};
  Gid gid{};
  // The GID without the bits that name the host.
  Gid subnet{};
};

// Whether the user chose the ports, and so vouches that the nth ports of all hosts reach each
// other.
bool PortsAreListed();

// At least one port, the main one first; or why there is none, with the remedy.
absl::StatusOr<std::vector<Port>> ChoosePorts();

}  // namespace osc::transport::verbs
