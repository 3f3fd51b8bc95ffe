// The integer expressions of case files, with C's operators + - * / % < <= > >= == != ! && || ?:
//
//   const Variable variables[] = {{"rank", 3}, {"ranks", 4}};
//   absl::StatusOr<int64_t> next = Evaluate("(rank + 1) % ranks", variables);
//
// The remainder is never negative, so "(rank - 1) % ranks" is a rank.
#pragma once

#include <cstdint>
#include <span>
#include <string_view>

#include "absl/status/statusor.h"

namespace osc::conformance {

struct Variable {
  std::string_view name;
  int64_t value;
};

absl::StatusOr<int64_t> Evaluate(std::string_view text, std::span<const Variable> variables);

}  // namespace osc::conformance
