// What a case must observe, from a sequential model that shares no code with the library.
//
//   absl::StatusOr<std::vector<uint64_t>> digests = ExpectedDigests(plan);
//   ... the testee runs the case ...
//   std::vector<Discrepancy> wrong = Judge(plan, *digests, results);
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "conformance/case.pb.h"
#include "conformance/model/plan.h"

namespace osc::conformance {

// The digests of the observing actions, in order; none if the case has a race. Refuses a case
// that is wrong in itself, as Unfold does.
absl::StatusOr<std::vector<uint64_t>> ExpectedDigests(const Plan& plan);

// The first few ways in which the ranks' results are wrong.
std::vector<Discrepancy> Judge(const Plan& plan, std::span<const uint64_t> digests,
                               std::span<const RankResult> results);

Discrepancy MakeDiscrepancy(const std::string& where, const std::string& expected,
                            const std::string& actual);

}  // namespace osc::conformance
