// Takes one rank's actions of one case on a backend.
//
//   Interpret(backend, plan, digests, meeting_prefix, [&](const RankResult& result) { ... });
#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <string>

#include "conformance/case.pb.h"
#include "conformance/model/plan.h"
#include "conformance/testee/backend.h"

namespace osc::conformance {

// Calls `report` once. If a call goes wrong the library's state is unknown, so the rank reports and
// then waits to be ended. MEET makes files whose paths begin with `meeting_prefix`.
void Interpret(Backend& backend, const Plan& plan, std::span<const uint64_t> digests,
               const std::string& meeting_prefix,
               const std::function<void(const RankResult&)>& report);

}  // namespace osc::conformance
