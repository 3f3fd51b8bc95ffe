// Runs the workloads on osc's own interfaces, and as bare code.
#include "benchmarks/worker/bare.h"
#include "benchmarks/worker/lifecycle.h"
#include "benchmarks/worker/osc_window.h"

namespace osc::bench {
namespace {

std::unique_ptr<Measurement> Make(const std::string& interface, OscWorld& world, const Spec& spec) {
  if (interface == "untyped") return MakeMeasurement<Untyped>(world, spec);
  if (interface == "bare_memory") return MakeBareMemory(world, spec);
  if (interface == "bare_socket") return MakeBareSocket(world, spec);
  if (interface != "typed") Die("there is no interface '" + interface + "'");
  return spec.type == Type::kInt64 ? MakeMeasurement<Typed>(world, spec) : nullptr;
}

}  // namespace
}  // namespace osc::bench

int main(int argc, char** argv) {
  namespace bench = osc::bench;
  const bench::Arguments arguments = bench::ParseArguments(argc, argv);
  bench::OscWorld world = {bench::Must(osc::World::Join())};
  bench::Serve(
      arguments, world.rank(),
      [&](const bench::Spec& spec) { return bench::Make(arguments.interface, world, spec); },
      [&] { return world.messages_sent(); });
  bench::Must(world.Finalize());
}
