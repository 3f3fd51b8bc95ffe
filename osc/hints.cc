#include "osc/hints.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "transport/error.h"

namespace osc::internal {
namespace {

struct Values {
  bool (*accepts)(const std::string&);
  const char* description;
};

bool IsOrdering(const std::string& value) {
  if (value == "none") return true;
  for (const auto word : absl::StrSplit(value, ',')) {
    const auto order = absl::StripAsciiWhitespace(word);
    if (order != "rar" && order != "raw" && order != "war" && order != "waw") return false;
  }
  return true;
}

bool IsCount(const std::string& value) {
  uint64_t number = 0;
  return absl::SimpleAtoi(value, &number);
}

bool IsAlignment(const std::string& value) {
  uint64_t number = 0;
  return absl::SimpleAtoi(value, &number) && std::has_single_bit(number);
}

constexpr Values kBoolean = {
    [](const std::string& value) { return value == "true" || value == "false"; }, "true or false"};
constexpr Values kOperators = {
    [](const std::string& value) { return value == "same_op" || value == "same_op_no_op"; },
    "same_op or same_op_no_op"};
constexpr Values kDomains = {
    [](const std::string& value) { return value == "cpu" || value == "nic"; }, "cpu or nic"};
constexpr Values kText = {[](const std::string& /*value*/) { return true; }, ""};

struct Hint {
  const char* key;
  // Null if it is reported only when given.
  const char* default_value;
  Values values;
  bool creation_only;
};

constexpr auto kHints = std::to_array<Hint>({
    {"no_locks", "false", kBoolean, false},
    {"accumulate_ordering",
     "rar,raw,war,waw",
     {IsOrdering, "none or a list of rar, raw, war, waw"},
     false},
    {"accumulate_ops", "same_op_no_op", kOperators, false},
    {"mpi_accumulate_granularity", "0", {IsCount, "a number of bytes"}, false},
    {"same_size", "false", kBoolean, true},
    {"same_disp_unit", "false", kBoolean, true},
    {"alloc_shared_noncontig", "false", kBoolean, true},
    {"mpi_minimum_memory_alignment", nullptr, {IsAlignment, "a power of two"}, true},
    {"mpi_assert_memory_alloc_kinds", nullptr, kText, true},
    {"osc_atomics", nullptr, kDomains, true},
    {"osc_name", nullptr, kText, false},
    {"osc_transport", nullptr, kText, true},
});

}  // namespace

absl::Status MergeHints(const Hints& given, bool creating, Hints& kept) {
  Hints accepted;
  for (const auto& entry : given) {
    const std::string& key = entry.first;
    const auto* const hint = std::find_if(kHints.begin(), kHints.end(),
                                          [&](const Hint& each) { return key == each.key; });
    if (hint == kHints.end()) {
      if (!key.starts_with("osc_")) continue;
      return Error(ErrorClass::kInfoValue,
                   absl::StrCat("there is no hint '", key,
                                "'; osc's own are osc_atomics, osc_name and osc_transport"));
    }
    const std::string value(absl::StripAsciiWhitespace(entry.second));
    if (!hint->values.accepts(value)) {
      return Error(
          ErrorClass::kInfoValue,
          absl::StrCat("hint ", key, " is '", value, "', but must be ", hint->values.description));
    }
    if (creating || !hint->creation_only) accepted[key] = value;
  }
  accepted.merge(kept);
  kept = std::move(accepted);
  return absl::OkStatus();
}

Hints WithDefaults(Hints kept) {
  for (const Hint& hint : kHints) {
    if (hint.default_value != nullptr) kept.emplace(hint.key, hint.default_value);
  }
  kept.emplace("mpi_memory_alloc_kinds", "mpi,system");
  return kept;
}

}  // namespace osc::internal
