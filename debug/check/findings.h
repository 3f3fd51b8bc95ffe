// What the checker has found in this process. It prints each kind once, and fails the process.
//
//   findings.Report("race", /*key=*/"Put 0 Get 1", [] { return "Put by rank 0 ..."; });
#pragma once

#include <functional>
#include <set>
#include <string>

#include "absl/functional/function_ref.h"

namespace osc::debug {

// The exit status of a process that would have succeeded but for its findings.
inline constexpr int kFindingsStatus = 66;

// One window's. Used under the engine's lock.
class Findings {
 public:
  // `place` gives such as "rank 3, window 'grid'".
  explicit Findings(std::function<std::string()> place) : place_(std::move(place)) {}

  // Counts the finding, and prints it unless one with this key came before.
  void Report(const char* kind, const std::string& key, absl::FunctionRef<std::string()> text);

 private:
  const std::function<std::string()> place_;
  std::set<std::string> printed_;
};

// Prints how many there were, if any, and returns whether there were.
bool SummarizeFindings();

}  // namespace osc::debug
