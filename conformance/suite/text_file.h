// Reads and writes matrices, cases and failure lists in Protobuf's text format.
//
//   Matrix matrix;
//   absl::StatusOr<Lines> lines = ReadTextFile(path, matrix);  // Errors read "path:line: cause".
#pragma once

#include <cstdint>
#include <map>
#include <string>

#include "absl/status/statusor.h"
#include "google/protobuf/message.h"

namespace osc::conformance {

// Of matrices, cases, failure lists and reports.
inline constexpr uint32_t kFormatVersion = 1;

// The line of the first field of each message that has any.
using Lines = std::map<const google::protobuf::Message*, int>;

// Also refuses other format versions, and sets the `line` of every step.
absl::StatusOr<Lines> ReadTextFile(const std::string& path, google::protobuf::Message& message);

std::string ToText(const google::protobuf::Message& message);

absl::StatusOr<std::string> ReadFile(const std::string& path);
absl::Status WriteFile(const std::string& path, const std::string& contents);

// Puts the path before a message that starts with a line number.
absl::Status InFile(const std::string& path, const absl::Status& mistake);

}  // namespace osc::conformance
