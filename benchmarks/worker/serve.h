// A worker's main loop. Each rank connects to the driver and sleeps until its next command, so all
// contenders can be alive at once and take short turns.
//
//   const Arguments arguments = ParseArguments(argc, argv);
//   Serve(arguments, rank, [&](const Spec& spec) { return MakeMeasurement(spec); });
//
// | Command      | Each rank answers                                            |
// | prepare SPEC | ok, or unsupported                                           |
// | time N       | ok SECONDS                                                   |
// | count N      | ok INSTRUCTIONS SYSTEM_CALLS ALLOCATIONS MESSAGES            |
// | finish       | ok, or wrong if the memory is not what the work should leave |
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string>

#include "benchmarks/worker/meter.h"
#include "benchmarks/worker/spec.h"

namespace osc::bench {

// A prepared workload. Making it, both calls and destroying it are collective.
class Measurement {
 public:
  virtual ~Measurement() = default;
  virtual void Run(int64_t iterations, Meter& meter) = 0;
  // Whether this rank holds what all the runs should have left.
  virtual bool Check() = 0;
};

struct Arguments {
  std::string socket;
  std::string interface;
};
Arguments ParseArguments(int argc, char** argv);

// Null if the contender has no way to run the workload.
using Factory = std::function<std::unique_ptr<Measurement>(const Spec&)>;

// Returns when the driver hangs up. `messages_sent` may be empty.
void Serve(const Arguments& arguments, int rank, const Factory& factory,
           const std::function<uint64_t()>& messages_sent = {});

// Runs body(0) to body(threads - 1) at once.
void InThreads(int threads, const std::function<void(int)>& body);

}  // namespace osc::bench
