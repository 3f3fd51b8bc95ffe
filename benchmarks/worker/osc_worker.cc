// Runs the workloads on osc's own interfaces, and as bare code.
#include "benchmarks/worker/bare.h"
#include "benchmarks/worker/lifecycle.h"
#include "benchmarks/worker/osc_window.h"

namespace osc::bench {
namespace {

// The handoff of programs.cc, by notified access.
class Handoff : public Measurement {
 public:
  Handoff(const OscWorld& world, const Spec& spec)
      : world_(world), memory_(world, spec.memory, Type::kInt64, 1) {}

  void Run(int64_t iterations, Meter& meter) override {
    UntypedWindow& window = memory_.window();
    const int rank = world_.rank();
    const auto take = [&] {
      Must(window.WaitCounter(0, step_));
      right_ &= *reinterpret_cast<uint64_t*>(memory_.local()) == step_;
    };
    Must(window.LockAll());
    world_.Barrier();
    meter.Start();
    for (int64_t i = 0; i < iterations && rank < 2; ++i) {
      ++step_;
      if (rank == 1) take();
      Must(window.PutBytesNotify(&step_, sizeof step_, 1 - rank, 0, /*counter=*/0));
      if (rank == 0) take();
      Must(window.FlushLocal(1 - rank));
    }
    meter.Stop();
    Must(window.UnlockAll());
  }
  bool Check() override { return right_; }

 private:
  const OscWorld& world_;
  Untyped memory_;
  uint64_t step_ = 0;
  bool right_ = true;
};

std::unique_ptr<Measurement> Make(const std::string& interface, OscWorld& world, const Spec& spec) {
  if (interface == "untyped" && spec.kind == "handoff")
    return std::make_unique<Handoff>(world, spec);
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
