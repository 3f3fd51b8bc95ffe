// The workloads in which every rank works, in plain MPI: four whole programs, and a handoff.
//
//   return MakeProgram(world, spec);
#pragma once

#include <memory>

#include "benchmarks/worker/mpi_window.h"
#include "benchmarks/worker/serve.h"

namespace osc::bench {

// Null unless the kind is gups, hash_table, halo, tasks or handoff.
std::unique_ptr<Measurement> MakeProgram(const MpiWorld& world, const Spec& spec);

}  // namespace osc::bench
