// One job with one death, for inject.py. A survivor prints "noticed at NANOSECONDS" and exits with
// 0 if its errors all named the victim, no value was wrong, and it could let go of its window.
#include <algorithm>
#include <cinttypes>
#include <cstdio>
#include <fstream>
#include <string>
#include <vector>

#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "reliability/deaths/fuse.h"
#include "reliability/workload.h"

namespace osc::reliability {
namespace {

constexpr char kUsage[] =
    "Usage: death_job SCENARIO allocate|create stay|leave SEED VICTIM CALLS instructions|us DELAY\n"
    "The victim dies DELAY after the start of its call number CALLS. With 'leave', each survivor\n"
    "exits at its first error; with 'stay', they go on for a round. inject.py runs this.\n";

struct Plan {
  Workload::Options workload;
  bool leave;
  int victim;
  int calls;
  bool counts_instructions;
  int delay;
};

std::optional<Plan> Parse(const std::vector<std::string>& words) {
  if (words.size() != 8) return std::nullopt;
  const auto* const name = std::ranges::find(kScenarioNames, words[0]);
  Plan plan = {{static_cast<Scenario>(name - kScenarioNames.begin()),
                words[1] == "create" ? Flavor::kCreate : Flavor::kAllocate},
               words[2] == "leave",
               0,
               0,
               words[6] == "instructions",
               0};
  const bool valid =
      name != kScenarioNames.end() && absl::SimpleAtoi(words[3], &plan.workload.seed) &&
      absl::SimpleAtoi(words[4], &plan.victim) && absl::SimpleAtoi(words[5], &plan.calls) &&
      plan.calls > 0 && absl::SimpleAtoi(words[7], &plan.delay) && plan.delay > 0;
  return valid ? std::optional(plan) : std::nullopt;
}

// Shared memory with a name would outlive a killed process.
absl::Status CheckNothingIsNamed() {
  std::ifstream maps("/proc/self/maps");
  for (std::string line; std::getline(maps, line);) {
    const bool anonymous = absl::EndsWith(line, "(deleted)") || !line.contains(" /") ||
                           line.contains(" /dev/infiniband/");
    if (line.contains(" rw-s ") && !anonymous) {
      return absl::InternalError("a shared mapping has a name: " + line);
    }
  }
  return absl::OkStatus();
}

class Witness {
 public:
  explicit Witness(int victim) : name_(absl::StrCat("rank ", victim, " is dead")) {}

  // Fails unless `status` is OK or names the victim.
  absl::Status Hear(const absl::Status& status) {
    if (status.ok()) return status;
    if (ErrorClassOf(status) != ErrorClass::kProcAborted ||
        !absl::StrContains(status.message(), name_)) {
      return WithContext("an error does not name the victim", status);
    }
    if (!std::exchange(noticed_, true)) {
      std::printf("noticed at %" PRId64 "\n", MonotonicNanoseconds());
    }
    return absl::OkStatus();
  }
  bool noticed() const { return noticed_; }

 private:
  const std::string name_;
  bool noticed_ = false;
};

absl::Status Run(Plan plan) {
  OSC_ASSIGN_OR_RETURN(const World world, World::Join());
  std::vector<int> others;
  for (int rank = 0; rank < world.size(); ++rank) {
    if (rank != plan.victim) others.push_back(rank);
  }
  OSC_ASSIGN_OR_RETURN(const Group survivors, world.Subgroup(others));
  if (world.rank() == plan.victim) {
    plan.workload.before_call = [&] {
      if (--plan.calls != 0) return;
      (plan.counts_instructions ? DieAfterInstructions : DieAfterMicroseconds)(plan.delay);
    };
  }
  OSC_ASSIGN_OR_RETURN(const auto workload, Workload::Make(world, plan.workload));
  OSC_RETURN_IF_ERROR(CheckNothingIsNamed());
  // The victim starts only when no survivor is still setting up.
  OSC_ASSIGN_OR_RETURN(const Bootstrap launcher, LauncherBootstrap());
  OSC_RETURN_IF_ERROR(launcher.all_gather("").status());

  Witness witness(plan.victim);
  for (bool all_know = false; !all_know;) {
    OSC_RETURN_IF_ERROR(witness.Hear(workload->Round()));
    if (plan.leave) {
      all_know = witness.noticed();
      continue;
    }
    // Mapped memory outlives its owner, so a round need not have depended on the victim.
    OSC_RETURN_IF_ERROR(witness.Hear(world.Barrier()));
    if (world.rank() == plan.victim) continue;
    OSC_ASSIGN_OR_RETURN(const auto noticed, survivors.AllGather(int{witness.noticed()}));
    all_know = !std::ranges::contains(noticed, 0);
  }
  if (!plan.leave) {
    OSC_RETURN_IF_ERROR(witness.Hear(workload->Round()));
    OSC_RETURN_IF_ERROR(survivors.Barrier());
  }
  const absl::Status freed = workload->Free();
  if (freed.ok()) return absl::InternalError("Free succeeded without the victim");
  OSC_RETURN_IF_ERROR(witness.Hear(freed));
  return plan.leave ? absl::OkStatus() : survivors.Barrier();
}

}  // namespace
}  // namespace osc::reliability

int main(int argc, char** argv) {
  const auto plan = osc::reliability::Parse({argv + 1, argv + argc});
  if (!plan) {
    std::fputs(osc::reliability::kUsage, stderr);
    return 2;
  }
  const absl::Status status = osc::reliability::Run(*plan);
  if (!status.ok()) std::fprintf(stderr, "%s\n", std::string(status.message()).c_str());
  return status.ok() ? 0 : 1;
}
