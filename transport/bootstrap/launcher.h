// Lets an optional library teach LauncherBootstrap about a launcher.
//
//   const bool kRegistered = osc::RegisterLauncher({.variable = "PMIX_RANK", .join = &JoinPmix});
#pragma once

#include "absl/status/statusor.h"
#include "transport/bootstrap/bootstrap.h"

namespace osc {

struct Launcher {
  // Set in the environment of the processes that this launcher starts.
  const char* variable;
  absl::StatusOr<Bootstrap> (*join)();
};

// Call before the first LauncherBootstrap. Returns true, to initialise a variable.
bool RegisterLauncher(Launcher launcher);

}  // namespace osc
