// The runner's command line, and what Bazel tells a test through the environment.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "conformance/runner/grade.h"
#include "conformance/runner/subject.h"

namespace osc::conformance {

struct Options {
  std::string matrix;
  // Either one replaces the matrix.
  std::string case_file;
  std::optional<uint64_t> seed;

  std::vector<std::string> filters;
  std::vector<Tier> tiers;
  // From 0.
  size_t shard = 0;
  size_t shards = 1;
  bool list = false;

  std::vector<Subject> subjects;
  Limits limits;
  // Empty for no reports.
  std::string out;
  // Followed by a subject's flags, it runs the same cases again.
  std::string command;
};

absl::StatusOr<Options> ParseOptions(int argc, char** argv);

}  // namespace osc::conformance
