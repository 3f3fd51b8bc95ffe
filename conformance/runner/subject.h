// What one column of the report grades, and how its jobs are launched.
#pragma once

#include <string>
#include <vector>

#include "conformance/matrix.pb.h"

namespace osc::conformance {

struct Subject {
  std::string name;
  // Empty for an MPI on its own, which is graded on the STANDARD cases only.
  std::string transport;
  // For OSC_TRANSPORT; empty allows all.
  std::string routes;
  // Takes "-n RANKS" and a command.
  std::vector<std::string> launcher;
  std::string testee;
  // The drop-in, if the testee is to run on it.
  std::string preload;
  // Why no case can run, if so.
  std::string unavailable;
  FailureList failures;
  // Selects this subject on the runner's command line.
  std::string flags;

  std::vector<std::string> Command(int ranks, bool threads, const std::string& directory) const;

  // The entry that covers the case, or null.
  const FailureList::Entry* KnownFailure(const std::string& case_name) const;
};

// Whether the name matches the pattern, with * and ? as wildcards, or lies under it as a folder.
bool Matches(const std::string& pattern, const std::string& name);

// As one word of a shell command.
std::string Quoted(const std::string& word);

}  // namespace osc::conformance
