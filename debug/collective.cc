#include "debug/collective.h"

#include "debug/call.h"
#include "debug/trace.h"

namespace osc::debug {

using transport::Clock;

absl::StatusOr<std::vector<std::string>> AllGather(const char* call, const transport::Team& team,
                                                   const std::string& mine) {
  const Call collective = {Verb::kCollective, call};
  const Scope scope(collective, nullptr);
  Trace* const trace = Trace::Get();
  const Clock::time_point began = trace != nullptr ? Clock::now() : Clock::time_point();
  auto all = team.AllGather(mine);
  if (trace != nullptr) trace->Slice("call", call, began, Clock::now(), "");
  return all;
}

}  // namespace osc::debug
