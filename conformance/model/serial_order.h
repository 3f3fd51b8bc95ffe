// Judges concurrent atomics on one element: does some interleaving explain what was seen?
//
//   History history = {.type = INT32, .initial = zero, .last = two};
//   history.lanes = {{{.op = SUM, .operand = one, .fetched = one}},
//                    {{.op = SUM, .operand = one, .fetched = zero}}};
//   Explain(history);  // kExplained
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "conformance/case.pb.h"

namespace osc::conformance {

// Strings are elements, with their padding cleared.
struct Atomic {
  Operator op = NO_OP;
  std::string operand = {};
  // If set, the operation happens only when the element has this value.
  std::optional<std::string> compare = {};
  std::optional<std::string> fetched = {};
};

struct History {
  Type type = INT64;
  std::string initial = {};
  std::optional<std::string> last = {};
  // One for each thread, in program order.
  std::vector<std::vector<Atomic>> lanes = {};
};

enum class Explanation : uint8_t { kExplained, kImpossible, kTooManyOrders };

Explanation Explain(const History& history);

}  // namespace osc::conformance
