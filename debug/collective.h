// A group's all-gather, where the tools see it.
//
//   OSC_ASSIGN_OR_RETURN(auto all, debug::AllGather("Barrier", team, ""));
#pragma once

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "transport/team.h"

namespace osc::debug {

absl::StatusOr<std::vector<std::string>> AllGather(const char* call, const transport::Team& team,
                                                   const std::string& mine);

}  // namespace osc::debug
