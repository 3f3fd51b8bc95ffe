// A report as JUnit XML, as one self-contained page, and as lines for a terminal.
#pragma once

#include <array>
#include <string>

#include "conformance/report.pb.h"

namespace osc::conformance {

class Tally {
 public:
  void Add(const CaseResult& result) { ++counts_[static_cast<size_t>(result.verdict())]; }
  int operator[](Verdict verdict) const { return counts_[static_cast<size_t>(verdict)]; }
  int failures() const { return counts_[FAILED] + counts_[UNEXPECTED_PASS]; }
  // Such as "12 passed, 1 failed".
  std::string Describe(const std::string& separator = ", ") const;

 private:
  std::array<int, Verdict_ARRAYSIZE> counts_ = {};
};

Tally TallyOf(const Column& column);

std::string FeatureOf(const std::string& case_name);

// What went wrong with a case, and the command that reruns it.
std::string Explanation(const Column& column, const CaseResult& result);

std::string RenderJunit(const Report& report);
std::string RenderHtml(const Report& report);

}  // namespace osc::conformance
