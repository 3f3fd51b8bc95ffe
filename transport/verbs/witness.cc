// This uses the kernel's interface, since librdmacm cannot make a listener that refuses by itself,
// and keeps every device open for the life of the process.
#include "transport/verbs/witness.h"

#include <endian.h>
#include <fcntl.h>
#include <netinet/in.h>
#include <rdma/rdma_user_cm.h>

#include <cstring>

namespace osc::transport::verbs {
namespace {

// The kernel's rdma_cm_event_type, which its headers do not export.
constexpr uint32_t kAddressResolved = 0;
constexpr uint32_t kRouteResolved = 2;
constexpr uint32_t kUnreachable = 7;
// The statuses of a reply to a service ID resolution request.
constexpr uint32_t kNoSuchService = 1;
constexpr uint32_t kRejected = 2;

constexpr uint32_t kResolveMilliseconds = 2000;
constexpr uint64_t kPortMask = 0xffff;

// The kernel's sockaddr_ib.
struct InfinibandAddress {
  uint16_t family = AF_IB;
  uint16_t partition = 0xffff;
  uint32_t flow = 0;
  Gid gid{};
  uint64_t service = htobe64(uint64_t{RDMA_PS_IB} << 16);
  uint64_t service_mask = htobe64(~kPortMask);
  uint64_t scope = 0;
};

template <typename Address>
DoorAddress Wrap(const Address& address) {
  DoorAddress wrapped = {.size = sizeof address};
  static_assert(sizeof address <= sizeof wrapped.bytes);
  std::memcpy(wrapped.bytes.data(), &address, sizeof address);
  return wrapped;
}

template <typename Address>
Address Unwrap(const DoorAddress& wrapped) {
  Address address;
  std::memcpy(static_cast<void*>(&address), wrapped.bytes.data(), sizeof address);
  return address;
}

int FamilyOf(const DoorAddress& address) { return Unwrap<sa_family_t>(address); }

DoorAddress AnyDoorOn(const Port& port) {
  if (!port.is_ethernet()) return Wrap(InfinibandAddress{.gid = port.gid});
  if (IsIpv4(port.gid)) {
    sockaddr_in address{};
    address.sin_family = AF_INET;
    std::memcpy(&address.sin_addr, port.gid.end() - sizeof(in_addr), sizeof(in_addr));
    return Wrap(address);
  }
  sockaddr_in6 address{};
  address.sin6_family = AF_INET6;
  address.sin6_scope_id = port.gid_entry.ndev_ifindex;
  std::memcpy(&address.sin6_addr, port.gid.data(), port.gid.size());
  return Wrap(address);
}

DoorAddress WithAnyPort(DoorAddress door) {
  if (FamilyOf(door) == AF_IB) {
    return Wrap(InfinibandAddress{.gid = Unwrap<InfinibandAddress>(door).gid});
  }
  std::memset(&door.bytes[offsetof(sockaddr_in, sin_port)], 0, sizeof(in_port_t));
  return door;
}

// An interface's number means nothing on another host.
DoorAddress SeenFrom(const DoorAddress& here, const DoorAddress& door) {
  if (FamilyOf(door) != AF_INET6) return door;
  auto address = Unwrap<sockaddr_in6>(door);
  address.sin6_scope_id = Unwrap<sockaddr_in6>(here).sin6_scope_id;
  return Wrap(address);
}

template <typename Body>
bool Command(const Descriptor& manager, uint32_t code, const Body& body, size_t reply_size = 0) {
  const struct {
    rdma_ucm_cmd_hdr header;
    Body body;
  } command = {{code, sizeof body, static_cast<uint16_t>(reply_size)}, body};
  return write(manager.get(), &command, sizeof command) == sizeof command;
}

template <typename Body, typename Reply>
bool Ask(const Descriptor& manager, uint32_t code, Body body, Reply& reply) {
  body.response = reinterpret_cast<uintptr_t>(&reply);
  return Command(manager, code, body, sizeof reply);
}

// Closing the descriptor destroys the identifier.
Descriptor NewIdentifier(ibv_qp_type type, uint32_t& id) {
  Descriptor manager(open("/dev/infiniband/rdma_cm", O_RDWR | O_CLOEXEC | O_NONBLOCK));
  rdma_ucm_create_id create{};
  // The kernel drops the events of an identifier whose user data is zero.
  create.uid = 1;
  create.ps = RDMA_PS_IB;
  create.qp_type = static_cast<uint8_t>(type);
  rdma_ucm_create_id_resp created{};
  if (!manager || !Ask(manager, RDMA_USER_CM_CMD_CREATE_ID, create, created)) return {};
  id = created.id;
  return manager;
}

}  // namespace

Door::Door(const Port& port) {
  DoorAddress address = AnyDoorOn(port);
  rdma_ucm_bind bind{};
  // Knocks are for a datagram service, which a listener for connections refuses.
  manager_ = NewIdentifier(IBV_QPT_RC, bind.id);
  bind.addr_size = static_cast<uint16_t>(address.size);
  std::memcpy(&bind.addr, address.bytes.data(), address.size);
  rdma_ucm_query_addr_resp bound{};
  if (manager_ && Command(manager_, RDMA_USER_CM_CMD_BIND, bind) &&
      Command(manager_, RDMA_USER_CM_CMD_LISTEN, rdma_ucm_listen{bind.id, /*backlog=*/1}) &&
      Ask(manager_, RDMA_USER_CM_CMD_QUERY, rdma_ucm_query{0, bind.id, RDMA_USER_CM_QUERY_ADDR},
          bound)) {
    std::memcpy(address.bytes.data(), &bound.src_addr, address.size);
    address_ = address;
  }
}

Knock::Knock(const DoorAddress& from, const DoorAddress& to) {
  if (from.size == 0 || to.size != from.size) return;
  manager_ = NewIdentifier(IBV_QPT_UD, id_);
  rdma_ucm_resolve_addr resolve{};
  resolve.id = id_;
  resolve.timeout_ms = kResolveMilliseconds;
  resolve.src_size = resolve.dst_size = static_cast<uint16_t>(from.size);
  std::memcpy(&resolve.src_addr, WithAnyPort(from).bytes.data(), from.size);
  std::memcpy(&resolve.dst_addr, SeenFrom(from, to).bytes.data(), from.size);
  if (manager_ && !Command(manager_, RDMA_USER_CM_CMD_RESOLVE_ADDR, resolve)) manager_ = {};
}

Knock::Answer Knock::Poll() {
  rdma_ucm_event_resp event{};
  while (manager_ && Ask(manager_, RDMA_USER_CM_CMD_GET_EVENT, rdma_ucm_get_event{}, event)) {
    bool going = false;
    if (event.event == kAddressResolved) {
      going = Command(manager_, RDMA_USER_CM_CMD_RESOLVE_ROUTE,
                      rdma_ucm_resolve_route{id_, kResolveMilliseconds});
    } else if (event.event == kRouteResolved) {
      rdma_ucm_connect connect{};
      connect.id = id_;
      connect.conn_param.valid = 1;
      going = Command(manager_, RDMA_USER_CM_CMD_CONNECT, connect);
    }
    if (going) continue;
    manager_ = {};
    if (event.event == kUnreachable && event.status == kNoSuchService) return Answer::kGone;
    if (event.event == kUnreachable && event.status == kRejected) return Answer::kAlive;
  }
  return manager_ ? Answer::kNotYet : Answer::kNever;
}

}  // namespace osc::transport::verbs
