// What this process holds of the machine.
//
//   const Resources before = MeasureResources();
//   ...
//   const std::string leak = Growth(before, MeasureResources());
#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace osc::conformance {

struct Resources {
  int64_t heap_bytes = 0;
  int64_t descriptors = 0;
  int64_t mappings = 0;
};

Resources MeasureResources();

// What grew by more than pools and caches explain; empty if nothing did.
std::string Growth(const Resources& before, const Resources& after);

// This process's directory in /proc, and the named files that it has mapped for sharing.
std::vector<std::string> Traces();

}  // namespace osc::conformance
