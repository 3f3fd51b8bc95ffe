// What the tools know of this process: their settings, and its place in the job.
//
//   OSC_RETURN_IF_ERROR(debug::Join(bootstrap, team));
//   if (debug::options().stats) ...
#pragma once

#include <string>

#include "absl/status/status.h"
#include "transport/bootstrap/bootstrap.h"
#include "transport/cpu.h"
#include "transport/team.h"

namespace osc::debug {

struct Options {
  bool check = false;
  bool stats = false;
  // Zero for never.
  double hang_seconds = 0;
  std::string trace_directory;
};

// All off until the tools start.
const Options& options();

// Starts the tools, for a caller that knows the job, and whose worlds may each be a part of it.
absl::Status StartInJob(int job_rank, int job_size);

// Collective, for each world. If the tools have not started, they do, and this world stands for the
// job. A bad setting on one rank fails all.
absl::Status Join(const Bootstrap& bootstrap, const transport::Team& team);

int JobRank();
int JobSize();
int JobRankOf(const transport::Team& team, int rank);

// Writes "osc: " and the line to standard error, in one piece.
void Print(const std::string& line);

}  // namespace osc::debug
