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

// All off until the first Join.
const Options& options();

// Collective, for each world. The first starts the tools and, unless Place came before it, stands
// for the job. A bad setting on one rank fails all.
absl::Status Join(const Bootstrap& bootstrap, const transport::Team& team);

// For a caller that knows the job, and whose first world may be only a part of it.
void Place(int job_rank, int job_size);

int JobRank();
int JobSize();
int JobRankOf(const transport::Team& team, int rank);

// Writes "osc: " and the line to standard error, in one piece.
void Print(const std::string& line);

}  // namespace osc::debug
