// Where one rank stands in a window's synchronization, for explaining a wait that does not end.
#pragma once

#include <cstdint>
#include <vector>

#include "sync/modes.h"

namespace osc::sync {

struct LockClaim {
  int target;
  int origin;
  LockType type;
  bool granted;
};

struct Standing {
  // Fences and frees that it has entered.
  uint32_t barriers = 0;
  // The ranks whose Post, and whose Complete, it still expects.
  std::vector<int> posts_due;
  std::vector<int> completes_due;
  // The locks that it knows it holds, and remote origins' claims on its own.
  std::vector<LockClaim> locks;
};

}  // namespace osc::sync
