#include "tools/launcher/binding.h"

#include <climits>

#include "transport/error.h"

namespace osc::launcher {

absl::StatusOr<Binding> Binding::Plan(int ranks) {
  hwloc_topology_t topology = nullptr;
  if (hwloc_topology_init(&topology) != 0) return SystemError("hwloc_topology_init");
  Binding binding;
  binding.topology_.reset(topology, &hwloc_topology_destroy);
  constexpr auto kFlags =
      HWLOC_TOPOLOGY_FLAG_IS_THISSYSTEM | HWLOC_TOPOLOGY_FLAG_RESTRICT_TO_CPUBINDING;
  if (hwloc_topology_set_flags(topology, kFlags) != 0 || hwloc_topology_load(topology) != 0) {
    return SystemError("cannot read the topology (--no-bind does without)");
  }
  if (ranks > hwloc_get_nbobjs_by_type(topology, HWLOC_OBJ_PU)) return binding;

  std::vector<hwloc_cpuset_t> shares(static_cast<size_t>(ranks));
  hwloc_obj_t root = hwloc_get_root_obj(topology);
  // GCC cannot see that the first root always gets a share.
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Warray-bounds"
  hwloc_distrib(topology, &root, 1, shares.data(), static_cast<unsigned>(ranks), INT_MAX, 0);
#pragma GCC diagnostic pop
  for (hwloc_cpuset_t share : shares) binding.shares_.emplace_back(share, &hwloc_bitmap_free);
  return binding;
}

absl::Status Binding::Apply(int rank) const {
  if (shares_.empty()) return absl::OkStatus();
  const auto& share = shares_[static_cast<size_t>(rank)];
  if (hwloc_set_cpubind(topology_.get(), share.get(), HWLOC_CPUBIND_THREAD) != 0) {
    return SystemError("cannot bind to CPUs (--no-bind does without)");
  }
  return absl::OkStatus();
}

}  // namespace osc::launcher
