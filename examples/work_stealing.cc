// Counts primes, with work that ranks steal from each other through counters.
//
//   oscrun -n 4 work_stealing
//
// Each rank owns a range of tasks and a counter of those that have been taken. Later ranges cost
// more. A rank takes its own tasks with fetch-and-add, and then its neighbours' in the same way,
// while they go on computing.

#include <cstdint>
#include <iostream>
#include <utility>

#include "absl/status/status.h"
#include "osc/osc.h"

namespace {

constexpr int64_t kTasks = 1000;
constexpr int64_t kNumbersInTask = 1000;
constexpr int64_t kPrimesBelowAMillion = 78498;

// The window's elements. Rank 0 has the totals.
enum Cell : uint8_t { kTaken, kPrimes, kStolen, kCells };

int64_t CountPrimes(int64_t task) {
  int64_t primes = 0;
  for (int64_t number = task * kNumbersInTask; number < (task + 1) * kNumbersInTask; ++number) {
    int64_t divisor = 2;
    while (divisor * divisor <= number && number % divisor != 0) ++divisor;
    if (number >= 2 && divisor * divisor > number) ++primes;
  }
  return primes;
}

absl::Status Work(osc::Window<int64_t>& window) {
  const auto first_task = [&](int rank) { return kTasks * rank / window.size(); };
  OSC_ASSIGN_OR_RETURN(auto epoch, window.LockAll());
  for (int distance = 0; distance < window.size(); ++distance) {
    const int owner = (window.rank() + distance) % window.size();
    while (true) {
      int64_t taken = 0;
      epoch.FetchAndOp(owner, kTaken, 1, taken, osc::kSum);
      OSC_RETURN_IF_ERROR(epoch.Flush(owner));
      const int64_t task = first_task(owner) + taken;
      if (task >= first_task(owner + 1)) break;
      epoch.Accumulate(0, kPrimes, CountPrimes(task), osc::kSum);
      if (distance != 0) epoch.Accumulate(0, kStolen, 1, osc::kSum);
    }
  }
  return std::move(epoch).Close();
}

absl::Status Run() {
  OSC_ASSIGN_OR_RETURN(const auto world, osc::World::Join());
  OSC_ASSIGN_OR_RETURN(auto window, osc::Window<int64_t>::Allocate(world, kCells));
  for (int64_t& cell : window.local()) cell = 0;
  OSC_RETURN_IF_ERROR(world.Barrier());
  OSC_RETURN_IF_ERROR(Work(window));
  OSC_RETURN_IF_ERROR(world.Barrier());

  if (world.rank() == 0) {
    const auto totals = window.local();
    std::cout << totals[kPrimes] << " primes below a million, on " << world.size() << " ranks; "
              << totals[kStolen] << " of " << kTasks << " tasks were stolen.\n";
    if (totals[kPrimes] != kPrimesBelowAMillion) return absl::InternalError("the count is wrong");
  }
  return std::move(window).Free();
}

}  // namespace

int main() {
  const absl::Status status = Run();
  if (!status.ok()) std::cerr << "work_stealing: " << status.message() << "\n";
  return status.ok() ? 0 : 1;
}
