// The OSC_ environment variables, all in one table so that osc_info can list them and a misspelt
// one can be refused.
#pragma once

#include <span>
#include <string>

#include "absl/status/status.h"

namespace osc::transport {

struct Setting {
  const char* name;
  const char* default_value;
  const char* meaning;
};

std::span<const Setting> AllSettings();

// The variable's value, or its default if it is unset or empty. `name` must be in the table.
std::string SettingValue(const std::string& name);

// Refuses an OSC_ variable that is not in the table. OSC_BUILD_ ones belong to tools/bazelw.
absl::Status CheckSettingNames();

// The error for a value that cannot be used.
absl::Status BadSetting(const std::string& name, const std::string& expected);

}  // namespace osc::transport
