// MPI's info keys for windows, and osc's own.
//
//   osc::Window<double>::Allocate(world, 1024, {{"mpi_minimum_memory_alignment", "65536"}});
#pragma once

#include <map>
#include <string>

#include "absl/status/status.h"

namespace osc {

using Hints = std::map<std::string, std::string>;

namespace internal {

// Copies the hints that osc knows into `kept`, or none if one has a bad value. Other keys are
// ignored, as in MPI, unless they begin with "osc_". Once the window exists, so are the hints that
// only its creation can follow.
absl::Status MergeHints(const Hints& given, bool creating, Hints& kept);

// `kept` with a default for every other hint.
Hints WithDefaults(Hints kept);

}  // namespace internal
}  // namespace osc
