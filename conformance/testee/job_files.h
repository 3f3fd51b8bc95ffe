// How the runner and a testee's ranks talk: through files in a directory that all of them see. The
// runner writes the assignments; each rank appends an empty RankResult once it has started, then
// one for every assignment.
#pragma once

#include <string>

namespace osc::conformance {

// Both hold length-delimited messages.
inline std::string AssignmentsPath(const std::string& directory) {
  return directory + "/assignments";
}
inline std::string ResultsPath(const std::string& directory, int rank) {
  return directory + "/results-" + std::to_string(rank);
}

// Set for jobs whose cases have threads.
inline constexpr char kThreadsVariable[] = "CONFORMANCE_THREADS";
// The number of pretend hosts, for a launcher that makes none itself.
inline constexpr char kHostsVariable[] = "CONFORMANCE_HOSTS";
// A library that must have been preloaded.
inline constexpr char kPreloadVariable[] = "CONFORMANCE_PRELOAD";

}  // namespace osc::conformance
