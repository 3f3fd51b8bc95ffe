// oscrun -n 4 PROGRAM: runs a job on this host.
#include <cstdio>

#include "tools/launcher/job.h"
#include "tools/launcher/options.h"

int main(int argc, char** argv) {
  constexpr int kBadCommandLine = 2;
  constexpr int kLauncherFailed = 125;

  const auto options = osc::launcher::ParseOptions(argc, argv);
  if (!options.ok()) {
    osc::launcher::Report(std::string(options.status().message()) + "; see oscrun --help");
    return kBadCommandLine;
  }
  if (!options->notice.empty()) {
    std::fputs(options->notice.c_str(), stdout);
    return 0;
  }
  const absl::StatusOr<int> exit_status = osc::launcher::RunJob(*options);
  if (!exit_status.ok()) osc::launcher::Report(std::string(exit_status.status().message()));
  return exit_status.value_or(kLauncherFailed);
}
