// IP addresses, and the choice among this host's.
//
//   OSC_ASSIGN_OR_RETURN(auto all, LocalAddresses());
//   OSC_ASSIGN_OR_RETURN(auto chosen, Choose(all, "eth0,10.1.0.0/16"));
#pragma once

#include <sys/socket.h>

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"

namespace osc::transport::tcp {

// An IPv6 address, or an IPv4 one mapped into ::ffff:0:0/96.
struct Ip {
  static std::optional<Ip> Parse(const std::string& text);

  bool is_v4() const;
  bool is_loopback() const;
  std::string ToString() const;
  bool operator==(const Ip&) const = default;

  std::array<uint8_t, 16> bytes{};
};

struct Subnet {
  bool Contains(const Ip& other) const;

  Ip ip;
  // Counted in the 128 bits of Ip.
  int prefix_bits = 128;
};

struct SocketAddress {
  sockaddr* get() { return reinterpret_cast<sockaddr*>(&storage); }

  sockaddr_storage storage{};
  socklen_t size = sizeof storage;
};

struct Endpoint {
  static Endpoint From(const sockaddr& address);

  SocketAddress ToSocketAddress() const;
  std::string ToString() const;

  Ip ip;
  uint16_t port = 0;
};

struct LocalAddress {
  std::string interface;
  Subnet subnet;
};

// The addresses of the interfaces that are up, without IPv6's link-local ones.
absl::StatusOr<std::vector<LocalAddress>> LocalAddresses();

// Those that `rules` allow, in the order of the rules. Each comma-separated rule is an interface's
// name, an address or a subnet, and excludes if it starts with '^'. Exclusions alone, or no rules,
// allow all the rest.
absl::StatusOr<std::vector<LocalAddress>> Choose(const std::vector<LocalAddress>& addresses,
                                                 const std::string& rules);

}  // namespace osc::transport::tcp
