// Runs cases on a subject, many to a job. A hang or a crash is charged to its case. After any
// failure a new job takes the rest.
//
//   OSC_ASSIGN_OR_RETURN(Assignment assignment, Prepare(sourced_case));
//   OSC_ASSIGN_OR_RETURN(Column column, Grade(subject, assignments, limits, on_result));
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "conformance/case.pb.h"
#include "conformance/report.pb.h"
#include "conformance/runner/subject.h"
#include "conformance/suite/matrix.h"

namespace osc::conformance {

struct Limits {
  absl::Duration per_case;
  absl::Duration per_subject;
  int max_ranks = 0;
  bool fail_fast = false;
  // Where jobs' directories go.
  std::string scratch;
};

// Consults the oracle, which may find a mistake in the case.
absl::StatusOr<Assignment> Prepare(const SourcedCase& sourced);

// The results are in the order of the assignments.
absl::StatusOr<Column> Grade(const Subject& subject, const std::vector<Assignment>& assignments,
                             const Limits& limits,
                             const std::function<void(const CaseResult&)>& on_result);

inline bool FailsTheRun(const CaseResult& result) {
  return result.verdict() == FAILED || result.verdict() == UNEXPECTED_PASS;
}

}  // namespace osc::conformance
