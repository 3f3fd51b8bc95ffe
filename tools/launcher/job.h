// Starts the ranks as children and stays with them to the end.
#pragma once

#include <string>

#include "absl/status/statusor.h"
#include "tools/launcher/options.h"

namespace osc::launcher {

// Returns the job's exit status. Takes over the process's signals and children.
absl::StatusOr<int> RunJob(const Options& options);

// Prints a line in oscrun's name on standard error.
void Report(const std::string& message);

}  // namespace osc::launcher
