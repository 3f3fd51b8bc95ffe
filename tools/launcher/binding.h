// Shares out the CPUs that this process may use.
//
//   OSC_ASSIGN_OR_RETURN(auto binding, Binding::Plan(ranks));
//   if (fork() == 0) binding.Apply(rank);
#pragma once

#include <hwloc.h>

#include <memory>
#include <vector>

#include "absl/status/statusor.h"

namespace osc::launcher {

class Binding {
 public:
  // Binds nobody.
  Binding() = default;

  // Neighbouring ranks get neighbouring cores. With more ranks than CPUs nobody is bound, so that
  // the kernel can move a runnable rank to an idle CPU.
  static absl::StatusOr<Binding> Plan(int ranks);

  // Binds the calling process.
  absl::Status Apply(int rank) const;

 private:
  std::shared_ptr<hwloc_topology> topology_;
  std::vector<std::shared_ptr<hwloc_bitmap_s>> shares_;
};

}  // namespace osc::launcher
