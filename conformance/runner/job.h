// One launch of a testee, and the results that come from its ranks.
//
//   OSC_ASSIGN_OR_RETURN(auto job, Job::Start(command, ranks, directory));
//   Job::Round round = job->Next(absl::Seconds(10));  // One result from every rank, or why not.
#pragma once

#include <sys/types.h>

#include <fstream>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "conformance/case.pb.h"

namespace osc::conformance {

class Job {
 public:
  struct Round {
    std::vector<RankResult> results;
    // A hang or a crash; empty if every rank reported, or one stopped.
    std::string trouble;
  };

  // `directory` holds the assignments, and is removed with the job.
  static absl::StatusOr<std::unique_ptr<Job>> Start(const std::vector<std::string>& command,
                                                    int ranks, const std::string& directory);
  Job(const Job&) = delete;
  Job& operator=(const Job&) = delete;
  ~Job();

  Round Next(absl::Duration limit);

  // Waits for the launcher. Returns what was wrong with its end, if anything.
  std::string Finish(absl::Duration limit);

  bool ended() const { return status_.has_value(); }

  // What the job has printed, shortened and in ASCII.
  std::string Output() const;

 private:
  struct Stream {
    std::ifstream file;
    std::string unread;
  };

  Job(pid_t launcher, int ranks, std::string directory);
  std::optional<RankResult> Read(size_t rank);
  bool Reap();
  std::string Ending() const;

  pid_t launcher_;
  std::string directory_;
  std::vector<Stream> streams_;
  std::optional<int> status_;
};

// After this, SIGINT and SIGTERM only make Interrupted true, so that a run can tidy up and report.
void CatchInterrupts();
bool Interrupted();

}  // namespace osc::conformance
