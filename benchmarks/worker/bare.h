// The limits that the machine sets: the same transfers with no library in the way.
//
//   return MakeBareMemory(world, spec);
//
// Both return null for a workload that has no bare form. osc only sets them up.
#pragma once

#include <memory>

#include "benchmarks/worker/osc_window.h"
#include "benchmarks/worker/serve.h"

namespace osc::bench {

// memcpy and hand-written loops on the target's mapped memory. Only single sums are atomic.
std::unique_ptr<Measurement> MakeBareMemory(const OscWorld& world, const Spec& spec);

// A request and a reply on a TCP socket, for which both ends spin. A target that computes has a
// thread asleep on the socket.
std::unique_ptr<Measurement> MakeBareSocket(const OscWorld& world, const Spec& spec);

}  // namespace osc::bench
