// The conformance runner. It exits with 0 if all is as expected, 1 if a case failed or a whole
// run was skipped, and 2 if it could not do its work.
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <iostream>
#include <map>

#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "conformance/runner/grade.h"
#include "conformance/runner/job.h"
#include "conformance/runner/options.h"
#include "conformance/runner/render.h"
#include "conformance/suite/random_program.h"
#include "conformance/suite/text_file.h"
#include "google/protobuf/util/json_util.h"
#include "transport/error.h"

namespace osc::conformance {
namespace {

bool PassesFilters(const std::vector<std::string>& filters, const std::string& name) {
  bool restricted = false, wanted = false;
  for (const std::string& filter : filters) {
    if (!filter.starts_with('-')) {
      restricted = true;
      wanted = wanted || Matches(filter, name);
    } else if (Matches(filter.substr(1), name)) {
      return false;
    }
  }
  return wanted || !restricted;
}

absl::StatusOr<std::vector<SourcedCase>> Select(const Options& options) {
  if (options.seed) return std::vector<SourcedCase>{{RandomProgram(*options.seed), "random"}};
  if (!options.case_file.empty()) {
    OSC_ASSIGN_OR_RETURN(SourcedCase sourced, LoadCase(options.case_file));
    return std::vector{sourced};
  }
  OSC_ASSIGN_OR_RETURN(std::vector<SourcedCase> cases, LoadMatrix(options.matrix));
  std::vector<SourcedCase> selected;
  size_t matches = 0;
  for (SourcedCase& sourced : cases) {
    const Case& test_case = sourced.test_case;
    if (std::ranges::contains(options.tiers, test_case.tier()) &&
        PassesFilters(options.filters, test_case.name()) &&
        matches++ % options.shards == options.shard) {
      selected.push_back(std::move(sourced));
    }
  }
  if (selected.empty())
    return absl::NotFoundError("no case matches the filter, tier and shard; see --list");
  return selected;
}

// One line that is rewritten on a terminal, and an occasional line elsewhere.
class Progress {
 public:
  Progress(const Column& column, size_t total) : column_(column), total_(total) {}

  void Add(const CaseResult& result) {
    constexpr int kExplained = 10;
    tally_.Add(result);
    ++done_;
    if (FailsTheRun(result)) {
      std::cout << Clear() << column_.name() << ": FAILED " << result.name() << "\n"
                << (tally_.failures() <= kExplained ? Explanation(column_, result) : "")
                << std::flush;
    }
    if (absl::Now() - shown_ < (terminal_ ? absl::Milliseconds(100) : absl::Seconds(15))) return;
    shown_ = absl::Now();
    std::cout << Clear() << column_.name() << ": " << done_ << " of " << total_ << ", "
              << tally_.Describe() << (terminal_ ? "" : "\n") << std::flush;
  }

  void Finish(double seconds) const {
    std::cout << Clear() << column_.name() << ": " << tally_.Describe() << " in "
              << absl::Trunc(absl::Seconds(seconds), absl::Milliseconds(100)) << "\n";
  }

 private:
  const char* Clear() const { return terminal_ ? "\r\033[K" : ""; }

  const Column& column_;
  const size_t total_;
  const bool terminal_ = isatty(STDOUT_FILENO) != 0;
  size_t done_ = 0;
  Tally tally_;
  absl::Time shown_ = absl::Now();
};

void PrintSkips(const Column& column) {
  std::map<std::string, int> reasons;
  for (const CaseResult& result : column.results()) {
    if (result.verdict() == SKIPPED) ++reasons[result.reason()];
  }
  for (const auto& [reason, count] : reasons)
    std::cout << "  " << count << " skipped: " << reason << "\n";
}

absl::Status SaveFailures(const std::string& out, const std::vector<Assignment>& assignments,
                          Column& column) {
  auto assignment = assignments.begin();
  for (CaseResult& result : *column.mutable_results()) {
    const Case& failed = (assignment++)->case_();
    if (result.verdict() != FAILED) continue;
    Case saved = failed;
    saved.set_format_version(kFormatVersion);
    result.set_case_file("cases/" + result.name() + ".textproto");
    OSC_RETURN_IF_ERROR(WriteFile(out + "/" + result.case_file(), ToText(saved)));
  }
  return absl::OkStatus();
}

absl::Status WriteReports(const std::string& out, const Report& report) {
  std::string json;
  if (!google::protobuf::util::MessageToJsonString(report, &json).ok())
    return absl::InternalError("cannot write the report as JSON");
  const std::string junit = RenderJunit(report);
  if (const char* path = std::getenv("XML_OUTPUT_FILE"))
    OSC_RETURN_IF_ERROR(WriteFile(path, junit));
  OSC_RETURN_IF_ERROR(WriteFile(out + "/junit.xml", junit));
  OSC_RETURN_IF_ERROR(WriteFile(out + "/report.json", json + "\n"));
  OSC_RETURN_IF_ERROR(WriteFile(out + "/report.html", RenderHtml(report)));
  std::cout << "The report is " << out << "/report.html\n";
  return absl::OkStatus();
}

// Returns whether the run passed.
absl::StatusOr<bool> Run(int argc, char** argv) {
  OSC_ASSIGN_OR_RETURN(const Options options, ParseOptions(argc, argv));
  OSC_ASSIGN_OR_RETURN(const std::vector<SourcedCase> cases, Select(options));
  if (options.list) {
    for (const SourcedCase& sourced : cases) std::cout << sourced.test_case.name() << "\n";
    return true;
  }
  // Replaces an earlier run's page, and finds an unwritable directory before the run.
  if (!options.out.empty())
    OSC_RETURN_IF_ERROR(WriteFile(options.out + "/report.html", "The run has not finished.\n"));

  Report report;
  report.set_format_version(kFormatVersion);
  std::vector<Assignment> assignments;
  std::map<std::string, Report::Feature*> features;
  for (const SourcedCase& sourced : cases) {
    OSC_ASSIGN_OR_RETURN(assignments.emplace_back(), Prepare(sourced));
    const std::string name = FeatureOf(sourced.test_case.name());
    if (features.contains(name)) continue;
    features[name] = report.add_features();
    features[name]->set_name(name);
    features[name]->set_rule(sourced.test_case.rule());
  }

  CatchInterrupts();
  int failures = 0, ran = 0;
  for (const Subject& subject : options.subjects) {
    Column& column = *report.add_columns();
    column.set_name(subject.name);
    column.set_command(options.command + subject.flags);
    Progress progress(column, assignments.size());
    OSC_ASSIGN_OR_RETURN(const Column graded,
                         Grade(subject, assignments, options.limits,
                               [&](const CaseResult& result) { progress.Add(result); }));
    column.MergeFrom(graded);
    progress.Finish(column.seconds());
    PrintSkips(column);
    if (!options.out.empty()) OSC_RETURN_IF_ERROR(SaveFailures(options.out, assignments, column));
    const Tally tally = TallyOf(column);
    failures += tally.failures();
    ran += column.results_size() - tally[SKIPPED];
  }
  if (!options.out.empty()) OSC_RETURN_IF_ERROR(WriteReports(options.out, report));
  if (ran == 0) std::cout << "No case could run.\n";
  return failures == 0 && ran != 0 && !Interrupted();
}

}  // namespace
}  // namespace osc::conformance

int main(int argc, char** argv) {
  const absl::StatusOr<bool> passed = osc::conformance::Run(argc, argv);
  if (passed.ok()) return *passed ? 0 : 1;
  std::cerr << passed.status().message() << "\n";
  return 2;
}
