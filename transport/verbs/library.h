// libibverbs, loaded only on a host that has an RDMA device. A program then starts where the
// library is missing, and elsewhere does not pay for loading it.
//
//   OSC_RETURN_IF_ERROR(LoadLibrary());
//   Handle<ibv_pd> domain(Ibv().alloc_pd(context));
//
// Posting and polling are inline functions of the header, and are called as usual.
#pragma once

#include <infiniband/verbs.h>

#include <memory>

#include "absl/status/status.h"

namespace osc::transport::verbs {

#define OSC_VERBS_FUNCTIONS(X) \
  X(ack_cq_events)             \
  X(alloc_pd)                  \
  X(close_device)              \
  X(create_ah)                 \
  X(create_comp_channel)       \
  X(create_cq)                 \
  X(create_qp)                 \
  X(create_srq)                \
  X(dealloc_pd)                \
  X(dereg_mr)                  \
  X(destroy_ah)                \
  X(destroy_comp_channel)      \
  X(destroy_cq)                \
  X(destroy_qp)                \
  X(destroy_srq)               \
  X(free_device_list)          \
  X(get_cq_event)              \
  X(get_device_list)           \
  X(modify_qp)                 \
  X(open_device)               \
  X(port_state_str)            \
  X(query_device)              \
  X(query_port)                \
  X(reg_mr)                    \
  X(wc_status_str)

struct Library {
#define OSC_VERBS_DECLARE(name) decltype(&::ibv_##name) name = nullptr;
  OSC_VERBS_FUNCTIONS(OSC_VERBS_DECLARE)
#undef OSC_VERBS_DECLARE
  decltype(&::_ibv_query_gid_ex) query_gid_ex = nullptr;
};

absl::Status LoadLibrary();

// Valid once LoadLibrary has succeeded. Tests wrap its entries to count calls.
Library& Ibv();

struct Release {
  void operator()(ibv_ah* path) const { Ibv().destroy_ah(path); }
  void operator()(ibv_comp_channel* channel) const { Ibv().destroy_comp_channel(channel); }
  void operator()(ibv_context* context) const { Ibv().close_device(context); }
  void operator()(ibv_cq* queue) const { Ibv().destroy_cq(queue); }
  void operator()(ibv_device** list) const { Ibv().free_device_list(list); }
  void operator()(ibv_mr* region) const { Ibv().dereg_mr(region); }
  void operator()(ibv_pd* domain) const { Ibv().dealloc_pd(domain); }
  void operator()(ibv_qp* pair) const { Ibv().destroy_qp(pair); }
  void operator()(ibv_srq* queue) const { Ibv().destroy_srq(queue); }
};

template <typename T>
using Handle = std::unique_ptr<T, Release>;

// For the calls that return an errno value.
absl::Status Check(int result, const char* what);

// For a call that needed locked memory and has set errno. It names the remedy if the limit is why.
absl::Status LockedMemoryError(const std::string& what);

}  // namespace osc::transport::verbs
