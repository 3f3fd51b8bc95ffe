// How processes first find each other: a rank, a size and an all-gather.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"

namespace osc {

struct Bootstrap {
  int rank = 0;
  int size = 1;
  // Collective. Returns every rank's bytes in rank order; their lengths may differ. They hold
  // secrets, so they must not be logged. World::Join calls it a few times and then lets it go.
  std::function<absl::StatusOr<std::vector<std::string>>(const std::string& mine)> all_gather;
};

// The bootstrap of the launcher that started this process, or a job of one if none did. Under a
// launcher that this program cannot join, an error that says so. May be called more than once.
absl::StatusOr<Bootstrap> LauncherBootstrap();

}  // namespace osc
