#include "transport/tcp/endpoint.h"

#include <arpa/inet.h>
#include <ifaddrs.h>
#include <net/if.h>

#include <algorithm>
#include <bit>
#include <cstring>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "transport/error.h"

namespace osc::transport::tcp {
namespace {

constexpr size_t kV4Offset = 12;
constexpr int kV4PrefixBits = 96;
constexpr Ip kV4Any{{0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0xff, 0xff}};
constexpr Ip kV6Loopback{{0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 1}};
constexpr Subnet kV6LinkLocal{{{0xfe, 0x80}}, 10};

int PrefixBits(const sockaddr& netmask) {
  const Ip mask = Endpoint::From(netmask).ip;
  const bool v4 = netmask.sa_family == AF_INET;
  int bits = v4 ? kV4PrefixBits : 0;
  for (size_t i = v4 ? kV4Offset : 0; i < mask.bytes.size(); ++i) {
    bits += std::popcount(mask.bytes[i]);
  }
  return bits;
}

struct Rule {
  bool Matches(const LocalAddress& address) const {
    if (!subnet) return interface == address.interface;
    return subnet->ip.is_v4() == address.subnet.ip.is_v4() && subnet->Contains(address.subnet.ip);
  }

  std::string interface;
  std::optional<Subnet> subnet;
};

absl::StatusOr<Rule> ParseRule(const std::string& text) {
  const size_t slash = text.find('/');
  const std::optional<Ip> ip = Ip::Parse(text.substr(0, slash));
  if (slash == std::string::npos) {
    return ip ? Rule{"", Subnet{*ip}} : Rule{text, std::nullopt};
  }
  const int skipped = ip && ip->is_v4() ? kV4PrefixBits : 0;
  int bits = 0;
  if (!ip || !absl::SimpleAtoi(text.substr(slash + 1), &bits) || bits < 0 || bits > 128 - skipped) {
    return Error(ErrorClass::kArg, absl::StrCat("'", text, "' is not a subnet"));
  }
  return Rule{"", Subnet{*ip, skipped + bits}};
}

}  // namespace

std::optional<Ip> Ip::Parse(const std::string& text) {
  Ip ip = kV4Any;
  if (inet_pton(AF_INET, text.c_str(), &ip.bytes[kV4Offset]) == 1) return ip;
  if (inet_pton(AF_INET6, text.c_str(), ip.bytes.data()) == 1) return ip;
  return std::nullopt;
}

bool Ip::is_v4() const { return Subnet{kV4Any, kV4PrefixBits}.Contains(*this); }

bool Ip::is_loopback() const {
  return is_v4() ? bytes[kV4Offset] == IN_LOOPBACKNET : *this == kV6Loopback;
}

std::string Ip::ToString() const {
  std::array<char, INET6_ADDRSTRLEN> text{};
  inet_ntop(is_v4() ? AF_INET : AF_INET6, &bytes[is_v4() ? kV4Offset : 0], text.data(),
            text.size());
  return text.data();
}

bool Subnet::Contains(const Ip& other) const {
  int shared_bits = 0;
  for (size_t i = 0; i < ip.bytes.size(); ++i) {
    const auto difference = static_cast<uint8_t>(ip.bytes[i] ^ other.bytes[i]);
    shared_bits += std::countl_zero(difference);
    if (difference != 0) break;
  }
  return shared_bits >= prefix_bits;
}

Endpoint Endpoint::From(const sockaddr& address) {
  Endpoint endpoint{.ip = kV4Any};
  if (address.sa_family == AF_INET) {
    const auto& v4 = reinterpret_cast<const sockaddr_in&>(address);
    std::memcpy(&endpoint.ip.bytes[kV4Offset], &v4.sin_addr, sizeof v4.sin_addr);
    endpoint.port = ntohs(v4.sin_port);
  } else {
    const auto& v6 = reinterpret_cast<const sockaddr_in6&>(address);
    std::memcpy(endpoint.ip.bytes.data(), &v6.sin6_addr, sizeof v6.sin6_addr);
    endpoint.port = ntohs(v6.sin6_port);
  }
  return endpoint;
}

SocketAddress Endpoint::ToSocketAddress() const {
  SocketAddress address;
  const auto store = [&](const auto& specific) {
    std::memcpy(&address.storage, &specific, sizeof specific);
    address.size = sizeof specific;
  };
  if (ip.is_v4()) {
    sockaddr_in v4{};
    v4.sin_family = AF_INET;
    v4.sin_port = htons(port);
    std::memcpy(&v4.sin_addr, &ip.bytes[kV4Offset], sizeof v4.sin_addr);
    store(v4);
  } else {
    sockaddr_in6 v6{};
    v6.sin6_family = AF_INET6;
    v6.sin6_port = htons(port);
    std::memcpy(&v6.sin6_addr, ip.bytes.data(), sizeof v6.sin6_addr);
    store(v6);
  }
  return address;
}

std::string Endpoint::ToString() const {
  return absl::StrCat(ip.is_v4() ? ip.ToString() : "[" + ip.ToString() + "]", ":", port);
}

absl::StatusOr<std::vector<LocalAddress>> LocalAddresses() {
  ifaddrs* list = nullptr;
  if (getifaddrs(&list) != 0) return SystemError("getifaddrs");
  std::vector<LocalAddress> addresses;
  for (const ifaddrs* entry = list; entry != nullptr; entry = entry->ifa_next) {
    if (entry->ifa_addr == nullptr || (entry->ifa_flags & IFF_UP) == 0) continue;
    if (entry->ifa_addr->sa_family != AF_INET && entry->ifa_addr->sa_family != AF_INET6) continue;
    const Ip ip = Endpoint::From(*entry->ifa_addr).ip;
    if (kV6LinkLocal.Contains(ip)) continue;
    addresses.push_back({entry->ifa_name, {ip, PrefixBits(*entry->ifa_netmask)}});
  }
  freeifaddrs(list);
  return addresses;
}

absl::StatusOr<std::vector<LocalAddress>> Choose(const std::vector<LocalAddress>& addresses,
                                                 const std::string& rules) {
  std::vector<LocalAddress> rest = addresses;
  std::vector<Rule> inclusions;
  for (const absl::string_view word : absl::StrSplit(rules, ',', absl::SkipWhitespace())) {
    const std::string text(absl::StripAsciiWhitespace(word));
    const bool excludes = text.starts_with('^');
    OSC_ASSIGN_OR_RETURN(const Rule rule, ParseRule(text.substr(excludes ? 1 : 0)));
    if (excludes) {
      std::erase_if(rest, [&](const LocalAddress& address) { return rule.Matches(address); });
    } else {
      inclusions.push_back(rule);
    }
  }
  if (inclusions.empty()) return rest;
  auto chosen_end = rest.begin();
  for (const Rule& rule : inclusions) {
    chosen_end = std::stable_partition(
        chosen_end, rest.end(), [&](const LocalAddress& address) { return rule.Matches(address); });
  }
  rest.erase(chosen_end, rest.end());
  return rest;
}

}  // namespace osc::transport::tcp
