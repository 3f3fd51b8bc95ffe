// Expands a matrix file into cases.
//
//   absl::StatusOr<std::vector<SourcedCase>> cases =
//   LoadMatrix("conformance/matrix/all.textproto");
//
// A mistake is reported as "file:line: cause".
#pragma once

#include <array>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "conformance/case.pb.h"

namespace osc::conformance {

// The limit on the pairs and combinations that a matrix asks for, and so on its cases.
inline constexpr int kMaxTuples = 200'000;

inline constexpr std::array<std::string_view, 4> kTransports = {"shm", "tcp", "mixed", "verbs"};

struct SourcedCase {
  Case test_case;
  // The file that its steps' lines refer to.
  std::string path;
};

absl::StatusOr<std::vector<SourcedCase>> LoadMatrix(const std::string& path);

absl::StatusOr<SourcedCase> LoadCase(const std::string& path);

}  // namespace osc::conformance
