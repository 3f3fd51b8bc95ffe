#include "conformance/runner/subject.h"

#include <fnmatch.h>

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "conformance/testee/job_files.h"

namespace osc::conformance {

std::vector<std::string> Subject::Command(int ranks, bool threads,
                                          const std::string& directory) const {
  std::vector<std::string> command = launcher;
  command.insert(command.end(), {"-n", std::to_string(ranks)});
  const int hosts = std::min(ranks, 2);
  if (transport == "mixed" && preload.empty()) command.push_back(absl::StrCat("--hosts=", hosts));
  // Through env, because launchers differ in which variables they pass on.
  command.emplace_back("env");
  if (threads) command.push_back(absl::StrCat(kThreadsVariable, "=1"));
  if (!routes.empty()) command.push_back("OSC_TRANSPORT=" + routes);
  if (!preload.empty()) {
    command.insert(command.end(),
                   {"LD_PRELOAD=" + preload, absl::StrCat(kPreloadVariable, "=", preload)});
    if (transport == "mixed") command.push_back(absl::StrCat(kHostsVariable, "=", hosts));
  }
  command.insert(command.end(), {testee, directory});
  return command;
}

const FailureList::Entry* Subject::KnownFailure(const std::string& case_name) const {
  for (const FailureList::Entry& entry : failures.failures()) {
    for (const std::string& pattern : entry.cases()) {
      if (Matches(pattern, case_name)) return &entry;
    }
  }
  return nullptr;
}

bool Matches(const std::string& pattern, const std::string& name) {
  return fnmatch(pattern.c_str(), name.c_str(), FNM_LEADING_DIR) == 0;
}

std::string Quoted(const std::string& word) {
  const bool plain = !word.empty() && std::all_of(word.begin(), word.end(), [](unsigned char c) {
    return absl::ascii_isalnum(c) || c == '-' || c == '_' || c == '/' || c == '.' || c == ',';
  });
  return plain ? word : "'" + absl::StrReplaceAll(word, {{"'", "'\\''"}}) + "'";
}

}  // namespace osc::conformance
