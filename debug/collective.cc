#include "debug/collective.h"

#include <algorithm>

#include "debug/call.h"
#include "debug/check/clock.h"
#include "debug/trace.h"
#include "transport/error.h"

namespace osc::debug {

using transport::Clock;

absl::StatusOr<std::vector<std::string>> AllGather(const char* call, const transport::Team& team,
                                                   const std::string& mine) {
  const Call collective = {Verb::kCollective, call};
  const Scope scope(collective, nullptr);
  Trace* const trace = Trace::Get();
  const Clock::time_point began = trace != nullptr ? Clock::now() : Clock::time_point();
  // The checker's clock rides along.
  const std::string clock = ExportClock();
  auto all = team.AllGather(mine + clock);
  for (size_t rank = 0; !clock.empty() && all.ok() && rank < all->size(); ++rank) {
    std::string& part = (*all)[rank];
    const size_t size = part.size() - std::min(part.size(), clock.size());
    OSC_RETURN_IF_ERROR(ImportClock(part.substr(size)));
    part.resize(size);
  }
  if (trace != nullptr) trace->Slice("call", call, began, Clock::now(), "");
  return all;
}

}  // namespace osc::debug
