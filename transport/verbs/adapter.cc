#include "transport/verbs/adapter.h"

#include <fcntl.h>
#include <sys/random.h>

#include <algorithm>
#include <bit>
#include <cerrno>
#include <utility>

#include "absl/strings/str_cat.h"
#include "transport/error.h"

namespace osc::transport::verbs {
namespace {

constexpr int kCompletions = 4096;
constexpr int kLookups = 4;
constexpr int kMaxReads = 16;
constexpr uint32_t kPacketMask = 0xffffff;
constexpr uint8_t kRetries = 7;
constexpr uint8_t kRetryForEver = 7;
// 0.64 ms, in the specification's encoding.
constexpr uint8_t kNotReadyDelay = 12;
constexpr uint32_t kSoftRoceVendor = 0xffffff;

// An adapter sends again after 4.096 us * 2^result.
uint8_t AckTimeout(const ibv_device_attr& device, const Adapter::Timers& timers) {
  std::chrono::nanoseconds resend = std::chrono::nanoseconds(timers.timeout) / (kRetries + 1);
  // Soft-RoCE takes seven retries to mean for ever, so it can retry sooner. But not much sooner: on
  // a busy host its answers are late, and sending again while they are under way can break a pair.
  if (device.vendor_id == kSoftRoceVendor) resend = std::chrono::seconds(1);
  if (timers.resend) resend = *timers.resend;
  const auto units = resend.count() / 4096;
  return static_cast<uint8_t>(std::min(std::bit_width(static_cast<uint64_t>(units)), 31));
}

// On Ethernet the kernel looks up the peer's link address, and gives up at the first lost packet.
template <typename Attempt>
bool Insist(Attempt attempt) {
  for (int left = kLookups; left != 0; --left) {
    if (attempt()) return true;
    if (errno != ETIMEDOUT) break;
  }
  return false;
}

absl::Status Modify(const QueuePair& pair, ibv_qp_state state, ibv_qp_attr attributes, int mask) {
  attributes.qp_state = state;
  const bool modified = Insist([&] {
    errno = Ibv().modify_qp(pair.handle.get(), &attributes, mask | IBV_QP_STATE);
    return errno == 0;
  });
  return modified ? absl::OkStatus() : SystemError("ibv_modify_qp");
}

}  // namespace

absl::Status CompletionQueue::Open(ibv_context* context, int size) {
  channel_.reset(Ibv().create_comp_channel(context));
  if (channel_ == nullptr || fcntl(channel_->fd, F_SETFL, O_NONBLOCK) != 0) {
    return SystemError("ibv_create_comp_channel");
  }
  queue_.reset(Ibv().create_cq(context, size, nullptr, channel_.get(), 0));
  return queue_ != nullptr ? absl::OkStatus() : LockedMemoryError("ibv_create_cq");
}

size_t CompletionQueue::Fill() {
  if (found_ != 0) return found_;
  const int count = ibv_poll_cq(get(), static_cast<int>(completions_.size()), completions_.data());
  return found_ = static_cast<size_t>(std::max(count, 0));
}

std::span<const ibv_wc> CompletionQueue::Take() {
  Fill();
  return std::span(completions_).first(std::exchange(found_, 0));
}

bool CompletionQueue::Arm() {
  if (!armed_) armed_ = ibv_req_notify_cq(get(), /*solicited_only=*/0) == 0;
  return Fill() == 0 && armed_;
}

void CompletionQueue::Disarm() {
  ibv_cq* queue = nullptr;
  void* context = nullptr;
  if (!armed_ || Ibv().get_cq_event(channel_.get(), &queue, &context) != 0) return;
  Ibv().ack_cq_events(queue, 1);
  armed_ = false;
}

absl::StatusOr<std::unique_ptr<Adapter>> Adapter::Open(Port chosen, const Timers& timers) {
  std::unique_ptr<Adapter> adapter(new Adapter);
  const Port& port = adapter->port_ = std::move(chosen);
  adapter->ack_timeout_ = AckTimeout(port.device, timers);
  adapter->domain_.reset(Ibv().alloc_pd(port.context.get()));
  if (adapter->domain_ == nullptr) return SystemError("ibv_alloc_pd");
  OSC_RETURN_IF_ERROR(
      adapter->completions_.Open(port.context.get(), std::min(kCompletions, port.device.max_cqe)));
  OSC_ASSIGN_OR_RETURN(
      adapter->scratch_region_,
      adapter->Register(adapter->scratch_, IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_READ));
  // A random start keeps stray packets of an earlier job out of a pair that has the same number.
  uint32_t random = 0;
  if (getrandom(&random, sizeof random, 0) != sizeof random) return SystemError("getrandom");
  adapter->address_ = {
      .gid = port.gid,
      .subnet = port.subnet,
      .scratch_address = adapter->scratch().addr,
      .scratch_key = adapter->scratch_region_->rkey,
      .max_message = port.attributes.max_msg_sz,
      .first_packet = random & kPacketMask,
      .gid_type = port.gid_entry.gid_type,
      .mtu = port.attributes.active_mtu,
      .lid = port.attributes.lid,
      .max_reads = static_cast<uint16_t>(
          std::min({kMaxReads, port.device.max_qp_rd_atom, port.device.max_qp_init_rd_atom})),
  };
  return adapter;
}

uint32_t Adapter::max_parts() const {
  const int parts = std::min(port_.device.max_sge, std::max(port_.device.max_sge_rd, 1));
  return std::min(kMaxParts, static_cast<uint32_t>(parts));
}

ibv_sge Adapter::scratch() const {
  return {reinterpret_cast<uintptr_t>(scratch_.data()), 1, scratch_region_->lkey};
}

absl::StatusOr<Handle<ibv_mr>> Adapter::Register(std::span<const std::byte> memory,
                                                 int access) const {
  if (port_.device.atomic_cap == IBV_ATOMIC_NONE) access &= ~IBV_ACCESS_REMOTE_ATOMIC;
  Handle<ibv_mr> region(
      Ibv().reg_mr(domain(), const_cast<std::byte*>(memory.data()), memory.size(), access));
  if (region != nullptr) return region;
  return LockedMemoryError(absl::StrCat("cannot register ", memory.size(), " bytes"));
}

absl::StatusOr<QueuePair> Adapter::NewPair(ibv_qp_type type, uint32_t depth, ibv_srq* receives,
                                           ibv_cq* arrivals) {
  // No attribute tells how much may go inline, so this asks for less until the device agrees.
  for (uint32_t inline_size = max_inline_;; inline_size /= 2) {
    ibv_qp_init_attr wanted{};
    wanted.qp_type = type;
    wanted.send_cq = completions_.get();
    wanted.recv_cq = arrivals != nullptr ? arrivals : completions_.get();
    wanted.srq = receives;
    wanted.cap.max_send_wr = std::min(depth, static_cast<uint32_t>(port_.device.max_qp_wr));
    wanted.cap.max_send_sge = receives != nullptr ? 1 : max_parts();
    wanted.cap.max_recv_wr = wanted.cap.max_recv_sge = receives != nullptr ? 0 : 1;
    wanted.cap.max_inline_data = inline_size;
    QueuePair pair;
    pair.handle.reset(Ibv().create_qp(domain(), &wanted));
    if (pair.handle == nullptr && inline_size != 0) continue;
    if (pair.handle == nullptr) return LockedMemoryError("ibv_create_qp");
    if (type == IBV_QPT_RC) max_inline_ = inline_size;
    pair.granted = wanted.cap;
    pair.granted.max_send_wr = std::min(pair.granted.max_send_wr, depth);
    pair.granted.max_inline_data = std::min(pair.granted.max_inline_data, kMaxInline);
    OSC_RETURN_IF_ERROR(Prepare(pair, type));
    return pair;
  }
}

absl::Status Adapter::Prepare(const QueuePair& pair, ibv_qp_type type) const {
  ibv_qp_attr attributes{};
  attributes.port_num = port_.number;
  attributes.qkey = kDatagramKey;
  attributes.qp_access_flags = IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ;
  if (port_.device.atomic_cap != IBV_ATOMIC_NONE) {
    attributes.qp_access_flags |= IBV_ACCESS_REMOTE_ATOMIC;
  }
  const int key = type == IBV_QPT_UD ? IBV_QP_QKEY : IBV_QP_ACCESS_FLAGS;
  OSC_RETURN_IF_ERROR(
      Modify(pair, IBV_QPS_INIT, attributes, IBV_QP_PKEY_INDEX | IBV_QP_PORT | key));
  if (type != IBV_QPT_UD) return absl::OkStatus();
  OSC_RETURN_IF_ERROR(Modify(pair, IBV_QPS_RTR, {}, 0));
  return Modify(pair, IBV_QPS_RTS, {}, IBV_QP_SQ_PSN);
}

ibv_ah_attr Adapter::PathTo(const PortAddress& remote) const {
  ibv_ah_attr path{};
  path.port_num = port_.number;
  path.dlid = remote.lid;
  if (port_.is_ethernet() || remote.subnet != port_.subnet || port_.gid_entry.gid_index != 0 ||
      (port_.attributes.flags & IBV_QPF_GRH_REQUIRED) != 0) {
    path.is_global = 1;
    std::ranges::copy(remote.gid, path.grh.dgid.raw);
    path.grh.sgid_index = static_cast<uint8_t>(port_.gid_entry.gid_index);
    path.grh.hop_limit = 64;
  }
  return path;
}

absl::Status Adapter::Join(const QueuePair& pair, const PortAddress& remote,
                           uint32_t remote_pair) const {
  ibv_qp_attr attributes{};
  attributes.ah_attr = PathTo(remote);
  attributes.path_mtu = static_cast<ibv_mtu>(std::min(address_.mtu, remote.mtu));
  attributes.dest_qp_num = remote_pair;
  attributes.rq_psn = remote.first_packet;
  attributes.sq_psn = address_.first_packet;
  attributes.max_rd_atomic = static_cast<uint8_t>(std::min(address_.max_reads, remote.max_reads));
  attributes.max_dest_rd_atomic = attributes.max_rd_atomic;
  attributes.min_rnr_timer = kNotReadyDelay;
  attributes.timeout = ack_timeout_;
  attributes.retry_cnt = kRetries;
  // A peer without a free receive buffer is slow or stopped, not dead.
  attributes.rnr_retry = kRetryForEver;
  OSC_RETURN_IF_ERROR(Modify(pair, IBV_QPS_RTR, attributes,
                             IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN |
                                 IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER));
  return Modify(pair, IBV_QPS_RTS, attributes,
                IBV_QP_SQ_PSN | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY |
                    IBV_QP_MAX_QP_RD_ATOMIC);
}

absl::StatusOr<Handle<ibv_ah>> Adapter::NewPath(const PortAddress& remote) const {
  ibv_ah_attr attributes = PathTo(remote);
  Handle<ibv_ah> path;
  const bool found = Insist([&] {
    path.reset(Ibv().create_ah(domain(), &attributes));
    return path != nullptr;
  });
  if (!found) return SystemError(absl::StrCat("no path to it from ", port_.name));
  return path;
}

}  // namespace osc::transport::verbs
