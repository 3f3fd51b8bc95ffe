#include "conformance/runner/grade.h"

#include <algorithm>
#include <compare>
#include <cstdlib>
#include <deque>
#include <filesystem>
#include <map>
#include <sstream>

#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "conformance/model/oracle.h"
#include "conformance/model/plan.h"
#include "conformance/runner/job.h"
#include "conformance/suite/text_file.h"
#include "conformance/testee/job_files.h"
#include "google/protobuf/util/delimited_message_util.h"
#include "transport/error.h"

namespace osc::conformance {
namespace {

constexpr absl::Duration kStartLimit = absl::Seconds(60);
// Bounds what must be written again after a crash.
constexpr size_t kCasesPerJob = 1000;

bool Uses(const google::protobuf::RepeatedPtrField<Step>& steps, Call call) {
  return std::any_of(steps.begin(), steps.end(), [&](const Step& step) {
    return step.call() == call || Uses(step.steps(), call);
  });
}

bool EndsTheJob(const Case& test_case) {
  return Uses(test_case.steps(), EXIT) || Uses(test_case.steps(), KILL);
}

// The first of the ranks' processes and shared files that outlasts the limit.
std::string Leftover(const std::vector<RankResult>& results, absl::Duration limit) {
  const absl::Time deadline = absl::Now() + limit;
  std::error_code ignored;
  for (const RankResult& result : results) {
    for (const std::string& path : result.paths()) {
      for (; std::filesystem::exists(path, ignored); absl::SleepFor(absl::Milliseconds(5))) {
        if (absl::Now() > deadline) return path + " was left behind";
      }
    }
  }
  return "";
}

// Cases share a job only if these are equal.
struct JobKind {
  int ranks;
  bool threads;
  // A case on the failure list may damage the process even when it passes.
  bool listed;
  // Differs for each case that must be alone.
  size_t loner;

  auto operator<=>(const JobKind&) const = default;
};

class Grader {
 public:
  Grader(const Subject& subject, const std::vector<Assignment>& assignments, const Limits& limits,
         const std::function<void(const CaseResult&)>& on_result)
      : subject_(subject), assignments_(assignments), limits_(limits), on_result_(on_result) {}

  absl::StatusOr<Column> Run() {
    std::map<JobKind, std::deque<size_t>> groups;
    for (size_t i = 0; i < assignments_.size(); ++i) {
      const Case& test_case = assignments_[i].case_();
      CaseResult& result = *column_.add_results();
      result.set_name(test_case.name());
      result.set_tag(test_case.tag());
      if (const std::string reason = WhyNot(test_case); !reason.empty()) {
        Skip(i, reason);
      } else {
        const JobKind kind = {
            static_cast<int>(test_case.parameters().ranks()), Uses(test_case.steps(), THREADS),
            subject_.KnownFailure(test_case.name()) != nullptr, EndsTheJob(test_case) ? i + 1 : 0};
        groups[kind].push_back(i);
      }
    }
    for (auto& [kind, queue] : groups) {
      while (!queue.empty() && WhyStop().empty()) {
        OSC_RETURN_IF_ERROR(RunJob(kind.ranks, kind.threads, queue));
      }
      for (const size_t i : queue) Skip(i, WhyStop());
    }
    column_.set_name(subject_.name);
    column_.set_seconds(absl::ToDoubleSeconds(absl::Now() - start_));
    return std::move(column_);
  }

 private:
  std::string WhyNot(const Case& test_case) const {
    if (!subject_.unavailable.empty()) return subject_.unavailable;
    if (subject_.transport.empty() && test_case.tag() == OSC)
      return "The standard does not require this.";
    if (test_case.parameters().ranks() > limits_.max_ranks)
      return absl::StrCat("It has more ranks than --max_ranks=", limits_.max_ranks, ".");
    for (const Case::Skip& skip : test_case.skips()) {
      if (skip.transport() == subject_.transport) return skip.reason();
    }
    return "";
  }

  std::string WhyStop() const {
    if (Interrupted()) return "The run was interrupted.";
    if (failed_ && limits_.fail_fast) return "An earlier case failed, under --fail_fast.";
    if (absl::Now() - start_ < limits_.per_subject) return "";
    return "The --budget of " + absl::FormatDuration(limits_.per_subject) + " was spent.";
  }

  CaseResult& ResultOf(size_t i) { return *column_.mutable_results(static_cast<int>(i)); }

  void Skip(size_t i, const std::string& reason) {
    ResultOf(i).set_verdict(SKIPPED);
    ResultOf(i).set_reason(reason);
    on_result_(ResultOf(i));
  }

  void Record(size_t i, const FailureList::Entry* known) {
    CaseResult& result = ResultOf(i);
    const bool passed = result.discrepancies().empty();
    if (known == nullptr || (passed && known->intermittent())) {
      result.set_verdict(passed ? PASSED : FAILED);
    } else {
      result.set_verdict(passed ? UNEXPECTED_PASS : KNOWN_FAILURE);
      result.set_reason(known->reason());
    }
    failed_ = failed_ || FailsTheRun(result);
    on_result_(result);
  }

  void Charge(size_t i, const Job& job, const std::string& expected, const std::string& trouble) {
    if (trouble.empty()) return;
    *ResultOf(i).add_discrepancies() = MakeDiscrepancy("the job", expected, trouble);
    ResultOf(i).set_output(job.Output());
  }

  absl::StatusOr<std::unique_ptr<Job>> Launch(int ranks, bool threads,
                                              const std::deque<size_t>& queue, size_t count) {
    std::string directory = limits_.scratch + "/osc-conformance-XXXXXX";
    if (mkdtemp(directory.data()) == nullptr)
      return SystemError("making a directory in " + limits_.scratch);
    std::ostringstream stream;
    for (size_t i = 0; i < count; ++i)
      google::protobuf::util::SerializeDelimitedToOstream(assignments_[queue[i]], &stream);
    OSC_RETURN_IF_ERROR(WriteFile(AssignmentsPath(directory), stream.str()));
    return Job::Start(subject_.Command(ranks, threads, directory), ranks, directory);
  }

  // Takes from the queue the cases that it settles.
  absl::Status RunJob(int ranks, bool threads, std::deque<size_t>& queue) {
    size_t left = std::min(queue.size(), kCasesPerJob);
    OSC_ASSIGN_OR_RETURN(const std::unique_ptr<Job> job, Launch(ranks, threads, queue, left));
    const absl::Duration start_limit = std::max(kStartLimit, limits_.per_case);
    if (const std::string trouble = job->Next(start_limit).trouble; !trouble.empty()) {
      for (; left > 0 && !Interrupted(); --left, queue.pop_front()) {
        Charge(queue.front(), *job, "a job that starts", trouble);
        Record(queue.front(), nullptr);
      }
      return absl::OkStatus();
    }
    for (bool alive = true; alive && left > 0 && WhyStop().empty(); queue.pop_front()) {
      OSC_ASSIGN_OR_RETURN(alive, Collect(*job, queue.front(), --left == 0));
    }
    return absl::OkStatus();
  }

  // Returns whether the job can go on.
  absl::StatusOr<bool> Collect(Job& job, size_t i, bool last) {
    const Assignment& assignment = assignments_[i];
    const absl::Time begin = absl::Now();
    const Job::Round round = job.Next(limits_.per_case * assignment.case_().slowness());
    CaseResult& result = ResultOf(i);
    result.set_seconds(absl::ToDoubleSeconds(absl::Now() - begin));
    const auto& results = round.results;
    const bool alive = round.trouble.empty() && std::none_of(results.begin(), results.end(),
                                                             std::mem_fn(&RankResult::has_stopped));
    if (Interrupted() || (alive && results.front().has_unsupported())) {
      Skip(i, Interrupted() ? WhyStop() : results.front().unsupported());
      return alive;
    }

    Charge(i, job, "every rank to finish the case", round.trouble);
    if (round.trouble.empty()) {
      OSC_ASSIGN_OR_RETURN(const Plan plan, Unfold(assignment.case_()));
      const std::span digests(assignment.digests().data(),
                              static_cast<size_t>(assignment.digests_size()));
      for (Discrepancy& found : Judge(plan, digests, results))
        *result.add_discrepancies() = std::move(found);
    }
    if (last && result.discrepancies().empty()) {
      const std::string ending = job.Finish(limits_.per_case);
      const bool killed = Uses(assignment.case_().steps(), KILL) && job.ended();
      Charge(i, job, "a clean end",
             ending.empty() || killed ? Leftover(results, limits_.per_case) : ending);
    }
    Record(i, subject_.KnownFailure(result.name()));
    // Whatever gave wrong values may also have damaged the process.
    return result.discrepancies().empty();
  }

  const Subject& subject_;
  const std::vector<Assignment>& assignments_;
  const Limits& limits_;
  const std::function<void(const CaseResult&)>& on_result_;
  const absl::Time start_ = absl::Now();
  bool failed_ = false;
  Column column_;
};

}  // namespace

absl::StatusOr<Assignment> Prepare(const SourcedCase& sourced) {
  const absl::StatusOr<Plan> plan = Unfold(sourced.test_case);
  const absl::StatusOr<std::vector<uint64_t>> digests =
      plan.ok() ? ExpectedDigests(*plan) : plan.status();
  if (!digests.ok()) {
    return InFile(sourced.path,
                  absl::InvalidArgumentError(absl::StrCat(digests.status().message(), " (in ",
                                                          sourced.test_case.name(), ")")));
  }
  Assignment assignment;
  *assignment.mutable_case_() = sourced.test_case;
  assignment.mutable_digests()->Add(digests->begin(), digests->end());
  return assignment;
}

absl::StatusOr<Column> Grade(const Subject& subject, const std::vector<Assignment>& assignments,
                             const Limits& limits,
                             const std::function<void(const CaseResult&)>& on_result) {
  return Grader(subject, assignments, limits, on_result).Run();
}

}  // namespace osc::conformance
