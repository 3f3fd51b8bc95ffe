// oscrun's command line.
#pragma once

#include <string>
#include <vector>

#include "absl/status/statusor.h"

namespace osc::launcher {

struct Options {
  int ranks = 0;
  // 0 leaves OSC_HOST as it is.
  int hosts = 0;
  bool keep_going = false;
  bool bind = true;
  std::vector<std::string> command;
  // If not empty, print this and run nothing.
  std::string notice;
};

absl::StatusOr<Options> ParseOptions(int argc, char** argv);

}  // namespace osc::launcher
