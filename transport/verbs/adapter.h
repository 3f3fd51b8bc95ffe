// One open port: makes completion queues, queue pairs and registrations within the device's limits.
//
//   OSC_ASSIGN_OR_RETURN(auto adapter, Adapter::Open(std::move(port), timers));
//   OSC_ASSIGN_OR_RETURN(QueuePair pair, adapter->NewPair(IBV_QPT_RC, /*depth=*/64));
//   OSC_RETURN_IF_ERROR(adapter->Join(pair, their_port, their_pair_number));
#pragma once

#include <array>
#include <chrono>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>

#include "absl/status/statusor.h"
#include "transport/verbs/library.h"
#include "transport/verbs/ports.h"

namespace osc::transport::verbs {

using Clock = std::chrono::steady_clock;

// The most that is asked for. A device may grant less.
inline constexpr uint32_t kMaxInline = 128;
inline constexpr uint32_t kMaxParts = 16;

inline constexpr uint32_t kDatagramKey = 0x6f7363;

// What a peer needs to know of a port.
struct PortAddress {
  Gid gid;
  Gid subnet;
  // Bytes that can always be read, whichever regions come and go.
  uint64_t scratch_address;
  uint32_t scratch_key;
  uint32_t max_message;
  uint32_t first_packet;
  uint32_t gid_type;
  uint32_t mtu;
  uint16_t lid;
  uint16_t max_reads;
};

struct QueuePair {
  uint32_t number() const { return handle == nullptr ? 0 : handle->qp_num; }

  Handle<ibv_qp> handle;
  ibv_qp_cap granted{};
};

// A completion queue that can wake a sleeper.
class CompletionQueue {
 public:
  absl::Status Open(ibv_context* context, int size);

  ibv_cq* get() const { return queue_.get(); }
  int descriptor() const { return channel_->fd; }

  // Some of the completions. They are valid until the next call of Take or Arm.
  std::span<const ibv_wc> Take();

  // Has the next completion make the descriptor readable. Returns false if there is one already.
  bool Arm();
  void Disarm();

 private:
  size_t Fill();

  Handle<ibv_comp_channel> channel_;
  Handle<ibv_cq> queue_;
  bool armed_ = false;
  // How many Arm has found that Take has yet to return.
  size_t found_ = 0;
  std::array<ibv_wc, 32> completions_;
};

class Adapter {
 public:
  struct Timers {
    // A queue pair gives up on a port that is silent for about this long, unless `resend` is set.
    std::chrono::seconds timeout;
    std::optional<std::chrono::milliseconds> resend;
  };
  static absl::StatusOr<std::unique_ptr<Adapter>> Open(Port chosen, const Timers& timers);

  const Port& port() const { return port_; }
  const PortAddress& address() const { return address_; }
  ibv_pd* domain() const { return domain_.get(); }
  CompletionQueue& completions() { return completions_; }
  // The most parts of one work request.
  uint32_t max_parts() const;
  // One byte for reads whose result does not matter.
  ibv_sge scratch() const;

  absl::StatusOr<Handle<ibv_mr>> Register(std::span<const std::byte> memory, int access) const;

  // A pair without a shared receive queue receives no messages. A datagram pair is ready for use.
  absl::StatusOr<QueuePair> NewPair(ibv_qp_type type, uint32_t depth, ibv_srq* receives = nullptr,
                                    ibv_cq* arrivals = nullptr);
  // Connects a reliable pair.
  absl::Status Join(const QueuePair& pair, const PortAddress& remote, uint32_t remote_pair) const;
  absl::StatusOr<Handle<ibv_ah>> NewPath(const PortAddress& remote) const;

 private:
  Adapter() = default;

  absl::Status Prepare(const QueuePair& pair, ibv_qp_type type) const;
  ibv_ah_attr PathTo(const PortAddress& remote) const;

  Port port_;
  Handle<ibv_pd> domain_;
  CompletionQueue completions_;
  alignas(64) std::array<std::byte, 64> scratch_{};
  Handle<ibv_mr> scratch_region_;
  PortAddress address_{};
  uint8_t ack_timeout_ = 0;
  uint32_t max_inline_ = kMaxInline;
};

}  // namespace osc::transport::verbs
