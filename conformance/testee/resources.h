// What this process holds of the machine, its turn on the CPU included.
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

// Stops the whole process, as SIGSTOP does, for that long. Returns false if it cannot.
bool Suspend(int64_t milliseconds);

}  // namespace osc::conformance
