#include "transport/verbs/ports.h"

#include <hwloc.h>
#include <ifaddrs.h>
#include <netinet/in.h>
#include <unistd.h>

#include <algorithm>
#include <climits>
#include <cstring>
#include <optional>
#include <span>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "transport/error.h"
#include "transport/settings.h"

namespace osc::transport::verbs {
namespace {

constexpr size_t kIpv4Start = 12;
constexpr size_t kPrefixSize = 8;

// A device, and one of its ports or 0 for all.
struct Wish {
  std::string device;
  int port = 0;
};

absl::Status Unusable(const std::string& why) { return Error(ErrorClass::kOther, why); }

absl::StatusOr<std::vector<Wish>> ListedPorts() {
  std::vector<Wish> wishes;
  const std::string list = SettingValue("OSC_VERBS_DEVICES");
  for (const auto word : absl::StrSplit(list, ',', absl::SkipEmpty())) {
    const std::vector<std::string> parts = absl::StrSplit(word, ':');
    Wish& wish = wishes.emplace_back(Wish{.device = parts[0]});
    if (wish.device.empty() || parts.size() > 2 ||
        (parts.size() == 2 && (!absl::SimpleAtoi(parts[1], &wish.port) || wish.port < 1))) {
      return BadSetting("OSC_VERBS_DEVICES", "a list of DEVICE or DEVICE:PORT, such as mlx5_0:1");
    }
  }
  return wishes;
}

absl::StatusOr<std::optional<uint32_t>> ChosenGidIndex() {
  const std::string text = SettingValue("OSC_VERBS_GID_INDEX");
  if (text.empty()) return std::nullopt;
  if (uint32_t index = 0; absl::SimpleAtoi(text, &index) && index <= UINT8_MAX) return index;
  return BadSetting("OSC_VERBS_GID_INDEX", "empty or a number from 0 to 255");
}

Gid GidOf(const ibv_gid_entry& entry) { return std::to_array(entry.gid.raw); }

// RoCE v2 can be routed and v1 cannot; nor can a link-local address.
int Merit(const ibv_gid_entry& entry) {
  if (entry.gid_type == IBV_GID_TYPE_IB) return INT_MAX;
  const Gid gid = GidOf(entry);
  const bool link_local = gid[0] == 0xfe && gid[1] == 0x80;
  return (entry.gid_type == IBV_GID_TYPE_ROCE_V2 ? 4 : 0) + (IsIpv4(gid) ? 2 : link_local ? 0 : 1);
}

absl::Status ChooseGid(Port& port, std::optional<uint32_t> wanted) {
  const auto entries = static_cast<uint32_t>(std::min(port.attributes.gid_tbl_len, UINT8_MAX + 1));
  const uint32_t end = wanted ? *wanted + 1 : port.is_ethernet() ? entries : 1;
  int best = -1;
  for (uint32_t index = wanted.value_or(0); index < end; ++index) {
    ibv_gid_entry entry{};
    if (Ibv().query_gid_ex(port.context.get(), port.number, index, &entry, 0, sizeof entry) == 0 &&
        Merit(entry) > best) {
      best = Merit(entry);
      port.gid_entry = entry;
    }
  }
  port.gid = GidOf(port.gid_entry);
  if (best >= 0) return absl::OkStatus();
  return Unusable(wanted ? absl::StrCat("it has no GID ", *wanted,
                                        "; set OSC_VERBS_GID_INDEX to one of 'ibv_devinfo -v'")
                         : "it has no GID; give its network interface an IP address");
}

Gid SubnetOf(const Port& port) {
  Gid subnet = port.gid;
  if (!port.is_ethernet() || !IsIpv4(port.gid)) {
    std::fill(subnet.begin() + kPrefixSize, subnet.end(), 0);
    return subnet;
  }
  ifaddrs* all = nullptr;
  if (getifaddrs(&all) != 0) return subnet;
  const auto ip = [](const sockaddr* address) {
    return reinterpret_cast<const sockaddr_in*>(address)->sin_addr.s_addr;
  };
  for (const ifaddrs* each = all; each != nullptr; each = each->ifa_next) {
    if (each->ifa_addr == nullptr || each->ifa_addr->sa_family != AF_INET) continue;
    const in_addr_t address = ip(each->ifa_addr);
    const in_addr_t network = address & ip(each->ifa_netmask);
    if (std::memcmp(&address, &port.gid[kIpv4Start], sizeof address) == 0) {
      std::memcpy(&subnet[kIpv4Start], &network, sizeof network);
    }
  }
  freeifaddrs(all);
  return subnet;
}

// Fills in `port` as far as it gets.
absl::Status Open(ibv_device* device, std::optional<uint32_t> gid_index, Port& port) {
  port.context.reset(Ibv().open_device(device));
  if (port.context == nullptr) {
    return Unusable(absl::StrCat(SystemError("cannot open it").message(),
                                 "; this user needs access to /dev/infiniband/", device->dev_name));
  }
  OSC_RETURN_IF_ERROR(
      Check(Ibv().query_device(port.context.get(), &port.device), "ibv_query_device"));
  if (device->transport_type != IBV_TRANSPORT_IB || port.device.max_srq == 0) {
    return Unusable("it is not an InfiniBand or RoCE adapter with shared receive queues");
  }
  if (port.number > port.device.phys_port_cnt) return Unusable("the device has no such port");
  // The exported function fills the fields that the structure has always had.
  auto* const attributes = reinterpret_cast<_compat_ibv_port_attr*>(&port.attributes);
  OSC_RETURN_IF_ERROR(
      Check(Ibv().query_port(port.context.get(), port.number, attributes), "ibv_query_port"));
  if (port.attributes.state != IBV_PORT_ACTIVE) {
    return Unusable(absl::StrCat(
        "the port is down (", Ibv().port_state_str(port.attributes.state), "); check the cable, ",
        port.is_ethernet() ? "and bring its interface up with 'ip link set INTERFACE up'"
                           : "and that a subnet manager such as opensm runs"));
  }
  OSC_RETURN_IF_ERROR(ChooseGid(port, gid_index));
  port.subnet = SubnetOf(port);
  return absl::OkStatus();
}

// For each port, the depth of the smallest part of the machine that holds it and this process.
std::vector<int> Nearness(std::span<const Port> ports) {
  std::vector<int> depths(ports.size());
  hwloc_topology_t topology = nullptr;
  if (ports.size() < 2 || hwloc_topology_init(&topology) != 0) return depths;
  hwloc_bitmap_t cpus = hwloc_bitmap_alloc();
  const absl::Cleanup release = [&] {
    hwloc_bitmap_free(cpus);
    hwloc_topology_destroy(topology);
  };
  hwloc_topology_set_io_types_filter(topology, HWLOC_TYPE_FILTER_KEEP_IMPORTANT);
  if (hwloc_topology_load(topology) != 0 || hwloc_get_cpubind(topology, cpus, 0) != 0) {
    return depths;
  }
  for (hwloc_obj_t device = nullptr; (device = hwloc_get_next_osdev(topology, device));) {
    hwloc_obj_t part = hwloc_get_non_io_ancestor_obj(topology, device);
    while (part->parent != nullptr && !hwloc_bitmap_isincluded(cpus, part->cpuset)) {
      part = part->parent;
    }
    for (size_t i = 0; i < ports.size(); ++i) {
      if (std::strcmp(device->name, ports[i].context->device->name) == 0) depths[i] = part->depth;
    }
  }
  return depths;
}

// The main ports of all processes must reach each other, so each takes the nearest of those on the
// first port's subnet. Processes spread over ports that are equally near.
void Arrange(std::vector<Port>& ports) {
  int best = 0;
  for (const Port& port : ports) best = std::max(best, Merit(port.gid_entry));
  std::erase_if(ports, [&](const Port& port) { return Merit(port.gid_entry) < best; });
  const Gid subnet = ports[0].subnet;
  const auto others = std::stable_partition(
      ports.begin(), ports.end(), [&](const Port& port) { return port.subnet == subnet; });
  const std::vector<int> nearness = Nearness({ports.begin(), others});
  std::vector<ptrdiff_t> nearest;
  for (size_t i = 0; i < nearness.size(); ++i) {
    if (nearness[i] == std::ranges::max(nearness)) nearest.push_back(static_cast<ptrdiff_t>(i));
  }
  const ptrdiff_t main = nearest[static_cast<size_t>(getpid()) % nearest.size()];
  std::rotate(ports.begin(), ports.begin() + main, others);
}

absl::Status NoDevice() {
  return Unusable(
      "this host has no RDMA device; if it has an adapter, load its driver and ib_uverbs, and "
      "install its libibverbs provider (ibverbs-providers)");
}

}  // namespace

bool IsIpv4(const Gid& gid) {
  constexpr std::array<uint8_t, kIpv4Start> kMapped = {0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0xff, 0xff};
  return std::equal(kMapped.begin(), kMapped.end(), gid.begin());
}

const char* LinkName(uint32_t gid_type) {
  if (gid_type == IBV_GID_TYPE_IB) return "InfiniBand";
  return gid_type == IBV_GID_TYPE_ROCE_V2 ? "RoCE v2" : "RoCE v1";
}

bool PortsAreListed() { return !SettingValue("OSC_VERBS_DEVICES").empty(); }

absl::StatusOr<std::vector<Port>> ChoosePorts() {
  OSC_ASSIGN_OR_RETURN(std::vector<Wish> wishes, ListedPorts());
  OSC_ASSIGN_OR_RETURN(const std::optional<uint32_t> gid_index, ChosenGidIndex());
  if (access("/dev/infiniband", F_OK) != 0) return NoDevice();
  OSC_RETURN_IF_ERROR(LoadLibrary());
  int count = 0;
  const Handle<ibv_device*> list(Ibv().get_device_list(&count));
  if (list == nullptr || count == 0) return NoDevice();
  const std::span devices(list.get(), static_cast<size_t>(count));
  std::vector<std::string> names;
  for (const ibv_device* device : devices) names.emplace_back(device->name);
  std::ranges::sort(names);
  const bool listed = !wishes.empty();
  if (!listed) {
    for (const std::string& name : names) wishes.push_back({.device = name});
  }

  std::vector<Port> ports;
  std::vector<std::string> problems;
  for (const Wish& wish : wishes) {
    const auto device = std::ranges::find_if(
        devices, [&](const ibv_device* each) { return wish.device == each->name; });
    if (device == devices.end()) {
      return Unusable(absl::StrCat("OSC_VERBS_DEVICES names ", wish.device, ", but this host has ",
                                   absl::StrJoin(names, ", ")));
    }
    for (int number = std::max(wish.port, 1), last = number; number <= last; ++number) {
      Port port;
      port.name = absl::StrCat(wish.device, ":", number);
      port.number = static_cast<uint8_t>(std::min(number, UINT8_MAX));
      const absl::Status status = WithContext(port.name, Open(*device, gid_index, port));
      if (wish.port == 0) last = port.device.phys_port_cnt;
      if (!status.ok()) {
        problems.emplace_back(status.message());
      } else if (!std::ranges::contains(ports, port.name, &Port::name)) {
        ports.push_back(std::move(port));
      }
    }
  }
  if (ports.empty()) return Unusable(absl::StrJoin(problems, "; "));
  if (!listed) Arrange(ports);
  if (ports.size() > kMaxRails) ports.resize(kMaxRails);
  return ports;
}

}  // namespace osc::transport::verbs
