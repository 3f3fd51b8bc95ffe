// Counts what this process asks of the real provider. Use it before the transport is opened.
//
//   Spy::Install();
//   ...
//   EXPECT_EQ(Spy::Take().doorbells, 1);
#pragma once

#include <map>
#include <string>
#include <utility>

#include "transport/error.h"
#include "transport/verbs/library.h"

namespace osc::transport::verbs {

// Requests without data are left out: they are probes, which go whenever a wait is long.
struct Counts {
  int doorbells = 0;
  int writes = 0;
  int reads = 0;
  int atomics = 0;
  int messages = 0;
  int signalled = 0;
  int inlined = 0;
  int registrations = 0;
  // The local address of the last write or read.
  uint64_t last_address = 0;
  std::map<std::string, uint64_t> bytes_written_by_device;
  std::map<std::string, int> reads_by_device;
  std::map<std::string, int> atomics_by_device;
};

class Spy {
 public:
  static absl::Status Install() {
    OSC_RETURN_IF_ERROR(LoadLibrary());
    if (Ibv().reg_mr == &Register) return absl::OkStatus();
    real_ = Ibv();
    Ibv().reg_mr = &Register;
    Ibv().open_device = &Open;
    return absl::OkStatus();
  }
  static void Remove() { Ibv() = real_; }

  // The counts since the last call.
  static Counts Take() { return std::exchange(counts_, {}); }

 private:
  static ibv_mr* Register(ibv_pd* domain, void* address, size_t size, int access) {
    ++counts_.registrations;
    return real_.reg_mr(domain, address, size, access);
  }

  static ibv_context* Open(ibv_device* device) {
    ibv_context* const context = real_.open_device(device);
    if (context != nullptr) real_post_[context] = std::exchange(context->ops.post_send, &Post);
    return context;
  }

  static int Post(ibv_qp* pair, ibv_send_wr* first, ibv_send_wr** refused) {
    bool has_data = false;
    for (const ibv_send_wr* request = first; request != nullptr; request = request->next) {
      if (request->num_sge == 0) continue;
      has_data = true;
      Count(*request, pair->context->device->name);
    }
    counts_.doorbells += has_data ? 1 : 0;
    return real_post_[pair->context](pair, first, refused);
  }

  static void Count(const ibv_send_wr& request, const std::string& device) {
    counts_.signalled += (request.send_flags & IBV_SEND_SIGNALED) != 0 ? 1 : 0;
    counts_.inlined += (request.send_flags & IBV_SEND_INLINE) != 0 ? 1 : 0;
    if (request.opcode == IBV_WR_RDMA_WRITE) {
      ++counts_.writes;
      counts_.bytes_written_by_device[device] += request.sg_list->length;
    } else if (request.opcode == IBV_WR_RDMA_READ) {
      ++counts_.reads;
      ++counts_.reads_by_device[device];
    } else if (request.opcode == IBV_WR_SEND_WITH_IMM) {
      ++counts_.messages;
    } else if (request.opcode != IBV_WR_SEND) {
      ++counts_.atomics;
      ++counts_.atomics_by_device[device];
    }
    // A flush reads one byte.
    if (request.sg_list->length > 1) counts_.last_address = request.sg_list->addr;
  }

  static inline Library real_;
  static inline std::map<ibv_context*, decltype(ibv_context_ops::post_send)> real_post_;
  static inline Counts counts_;
};

}  // namespace osc::transport::verbs
