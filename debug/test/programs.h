// Small programs for the tools to find fault with. They run on four ranks.
#pragma once

#include <string>

#include "absl/status/status.h"
#include "osc/world.h"

namespace osc::debug {

// Runs each of the checker's programs, with its mistake or without, on a window named after it.
void RunMistakes(const World& world, bool fixed);

// Holds some ranks up until the file `gates`/N exists, for N from 1.
void RunHang(const World& world, const std::string& name, const std::string& gates);

// Ends the process on an error.
void Must(const absl::Status& status);
template <typename T>
T Must(absl::StatusOr<T> result) {
  Must(result.status());
  return *std::move(result);
}

}  // namespace osc::debug
