// A random program with threads, for soak.py. Each thread runs workloads in windows of its own, and
// between rounds all of them draw tickets from one window that they share.
#include <algorithm>
#include <cstdio>
#include <future>
#include <numeric>
#include <random>
#include <vector>

#include "absl/strings/numbers.h"
#include "reliability/workload.h"

namespace osc::reliability {
namespace {

constexpr int kWorkloads = 4;

struct Tickets {
  int64_t count = 0;
  int64_t sum = 0;
};

absl::StatusOr<Tickets> RunThread(const Group& group, uint64_t seed, UntypedWindow& counter) {
  // The same on all ranks.
  std::mt19937_64 random(seed);
  Tickets tickets;
  for (int turn = 0; turn < kWorkloads; ++turn) {
    const Workload::Options options = {static_cast<Scenario>(random() % kScenarioNames.size()),
                                       random() % 2 == 0 ? Flavor::kAllocate : Flavor::kCreate,
                                       random()};
    OSC_ASSIGN_OR_RETURN(const auto workload, Workload::Make(group, options));
    for (uint64_t rounds = 1 + random() % 12; rounds > 0; --rounds) {
      OSC_RETURN_IF_ERROR(workload->Round());
      const int64_t one = 1;
      int64_t ticket = 0;
      OSC_RETURN_IF_ERROR(counter.FetchAndOp(&one, &ticket, ElementType::kInt64, 0, 0, Op::kSum));
      OSC_RETURN_IF_ERROR(counter.Flush(0));
      tickets = {tickets.count + 1, tickets.sum + ticket};
    }
    OSC_RETURN_IF_ERROR(workload->Audit());
    OSC_RETURN_IF_ERROR(workload->Free());
  }
  return tickets;
}

absl::Status Run(uint64_t seed, uint64_t threads) {
  OSC_ASSIGN_OR_RETURN(const World world, World::Join());
  std::vector<int> everyone(static_cast<size_t>(world.size()));
  std::iota(everyone.begin(), everyone.end(), 0);
  int64_t cell = 0;
  OSC_ASSIGN_OR_RETURN(auto counter, UntypedWindow::Create(world, &cell, sizeof cell, sizeof cell));
  OSC_RETURN_IF_ERROR(counter.LockAll());
  std::vector<std::future<Tickets>> running;
  for (uint64_t thread = 0; thread < threads; ++thread) {
    OSC_ASSIGN_OR_RETURN(const Group group, world.Subgroup(everyone, /*tag=*/thread));
    running.push_back(std::async(std::launch::async, [=, &counter] {
      // An error aborts: other ranks' threads would wait for this one.
      return RunThread(group, seed * threads + thread, counter).value();
    }));
  }
  Tickets all;
  for (auto& thread : running) {
    OSC_ASSIGN_OR_RETURN(const auto drawn, world.AllGather(thread.get()));
    for (const Tickets& each : drawn) all = {all.count + each.count, all.sum + each.sum};
  }
  ExpectValue("the sum of all tickets", all.sum, all.count * (all.count - 1) / 2);
  OSC_RETURN_IF_ERROR(counter.UnlockAll());
  OSC_RETURN_IF_ERROR(counter.Free());
  ExpectValue("the counter", cell, world.rank() == 0 ? all.count : 0);
  return absl::OkStatus();
}

}  // namespace
}  // namespace osc::reliability

int main(int argc, char** argv) {
  uint64_t seed = 0;
  uint64_t threads = 0;
  if (argc != 3 || !absl::SimpleAtoi(argv[1], &seed) || !absl::SimpleAtoi(argv[2], &threads)) {
    std::fputs("Usage: soak_job SEED THREADS\nsoak.py runs this.\n", stderr);
    return 2;
  }
  const absl::Status status = osc::reliability::Run(seed, threads);
  if (!status.ok()) std::fprintf(stderr, "%s\n", std::string(status.message()).c_str());
  return status.ok() ? 0 : 1;
}
