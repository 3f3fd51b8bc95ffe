// The typed API on mapped memory: rank 0 works on the window of rank 1, which sleeps.
//
//   tools/bazelw run //osc:window_benchmark
//
// A bulk row alternates osc with bare code on the same memory. Time is osc's mean for one call,
// `bare_ns` the bare code's median, and `ratio` osc's median over that; CPU covers a whole round of
// both. Every row checks what it wrote or read.

#include <algorithm>
#include <array>
#include <chrono>
#include <cstdint>
#include <cstring>
#include <iostream>
#include <numeric>
#include <random>
#include <span>
#include <utility>
#include <vector>

#include "benchmark/benchmark.h"
#include "osc/osc.h"

namespace osc {
namespace {

using Cell = int64_t;
using Epoch = LockEpoch<Cell>;
using benchmark::State;

constexpr int kTarget = 1;
constexpr size_t kMegabyte = (1 << 20) / sizeof(Cell);
// A cube of 60 cells a side, with a halo.
constexpr int64_t kSide = 62;
constexpr int64_t kFaceSide = kSide - 2;
constexpr size_t kCells = kSide * kSide * kSide;

struct Job {
  Window<Cell>* window = nullptr;
  // The target's memory, and as much of our own.
  std::span<Cell> remote;
  std::span<Cell> local;
  bool failed = false;
} job;

void Require(State& state, bool correct) {
  if (correct) [[likely]]
    return;
  job.failed = true;
  state.SkipWithError("a call failed or gave a wrong result");
}

void Reset() {
  std::iota(job.local.begin(), job.local.end(), 1);
  std::iota(job.remote.begin(), job.remote.end(), 1 << 20);
}

template <void (*kBody)(State&, Epoch&)>
void InEpoch(State& state) {
  Reset();
  absl::StatusOr<Epoch> epoch = job.window->LockAll();
  if (!epoch.ok()) return Require(state, false);
  kBody(state, *epoch);
  Require(state, std::move(*epoch).Close().ok());
}

// The index is opaque and every store is kept, so each iteration pays for the whole call.
template <bool kFlush>
void Put(State& state, Epoch& epoch) {
  Cell value = 0;
  size_t index = 0;
  bool ok = true;
  for (auto _ : state) {
    benchmark::DoNotOptimize(index);
    epoch.Put(kTarget, index, ++value);
    if constexpr (kFlush) ok &= epoch.Flush(kTarget).ok();
  }
  Require(state, ok && job.remote[0] == value);
}

template <bool kFlush>
void Get(State& state, Epoch& epoch) {
  Cell value = 0;
  size_t index = 0;
  bool ok = true;
  for (auto _ : state) {
    benchmark::DoNotOptimize(index);
    epoch.Get(kTarget, index, value);
    if constexpr (kFlush) ok &= epoch.Flush(kTarget).ok();
  }
  Require(state, ok && value == job.remote[0]);
}

template <bool kFlush>
void FetchAndAdd(State& state, Epoch& epoch) {
  const Cell last = job.remote[0] + static_cast<Cell>(state.max_iterations);
  Cell old = 0;
  size_t index = 0;
  bool ok = true;
  for (auto _ : state) {
    benchmark::DoNotOptimize(index);
    epoch.FetchAndOp(kTarget, index, 1, old, kSum);
    if constexpr (kFlush) ok &= epoch.Flush(kTarget).ok();
  }
  Require(state, ok && old == last - 1 && job.remote[0] == last);
}

void LockPutUnlock(State& state, LockType type) {
  Reset();
  Cell value = 0;
  bool ok = true;
  for (auto _ : state) {
    absl::StatusOr<Epoch> epoch = job.window->Lock(type, kTarget);
    if (!epoch.ok()) return Require(state, false);
    epoch->Put(kTarget, 0, ++value);
    ok &= std::move(*epoch).Close().ok();
  }
  Require(state, ok && job.remote[0] == value);
}

double Median(std::vector<double>& samples) {
  const auto middle = samples.begin() + std::ssize(samples) / 2;
  std::nth_element(samples.begin(), middle, samples.end());
  return *middle;
}

template <typename Work>
double SecondsPerCall(Work work) {
  constexpr int kCalls = 8;
  const auto start = std::chrono::steady_clock::now();
  for (int call = 0; call < kCalls; ++call) {
    work();
    benchmark::ClobberMemory();
  }
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count() / kCalls;
}

// Both memories, after one run of `work` from their first state.
template <typename Work>
std::vector<Cell> EffectOf(Work work) {
  Reset();
  work();
  std::vector<Cell> cells(job.remote.begin(), job.remote.end());
  cells.insert(cells.end(), job.local.begin(), job.local.end());
  return cells;
}

// `transfer` is timed with its flush. `bare` takes the remote and the local memory.
template <typename Transfer, typename Bare>
void Race(State& state, Epoch& epoch, Transfer transfer, Bare bare) {
  const auto with_osc = [&] {
    transfer();
    Require(state, epoch.Flush(kTarget).ok());
  };
  const auto without = [&] { bare(job.remote.data(), job.local.data()); };
  Require(state, EffectOf(with_osc) == EffectOf(without));
  std::vector<double> osc_times;
  std::vector<double> bare_times;
  for (auto _ : state) {
    bare_times.push_back(SecondsPerCall(without));
    osc_times.push_back(SecondsPerCall(with_osc));
    state.SetIterationTime(osc_times.back());
  }
  if (osc_times.empty()) return;
  state.counters["bare_ns"] = 1e9 * Median(bare_times);
  state.counters["ratio"] = Median(osc_times) / Median(bare_times);
}

void CopyMegabyte(Cell* to, const Cell* from) { std::memcpy(to, from, kMegabyte * sizeof(Cell)); }

void PutMegabyte(State& state, Epoch& epoch) {
  Race(
      state, epoch, [&] { epoch.Put(kTarget, 0, job.local.first(kMegabyte)); }, CopyMegabyte);
}

void GetMegabyte(State& state, Epoch& epoch) {
  Race(
      state, epoch, [&] { epoch.Get(kTarget, 0, job.local.first(kMegabyte)); },
      [](const Cell* remote, Cell* local) { CopyMegabyte(local, remote); });
}

void SumMegabyte(State& state, Epoch& epoch) {
  Race(
      state, epoch, [&] { epoch.Accumulate(kTarget, 0, job.local.first(kMegabyte), kSum); },
      [](Cell* __restrict remote, const Cell* __restrict local) {
        for (size_t i = 0; i < kMegabyte; ++i) remote[i] += local[i];
      });
}

// These describe scattered cells twice: as a layout, and as a loop that calls visit(cell, ordinal).

// The face of the cube that has no two cells side by side.
struct Face {
  Layout layout = Layout::Subarray(std::array{kSide, kSide, kSide},
                                   std::array<int64_t, 3>{kFaceSide, kFaceSide, 1},
                                   std::array<int64_t, 3>{1, 1, 1}, Layout::Of<Cell>())
                      .value();

  void ForEach(auto visit) const {
    int64_t ordinal = 0;
    for (int64_t z = 1; z <= kFaceSide; ++z) {
      for (int64_t y = 1; y <= kFaceSide; ++y) visit((z * kSide + y) * kSide + 1, ordinal++);
    }
  }
};

// 1,000 cells in random order.
struct Indexed {
  static std::vector<int64_t> Draw() {
    std::vector<int64_t> drawn(16'000);
    std::iota(drawn.begin(), drawn.end(), 0);
    std::shuffle(drawn.begin(), drawn.end(), std::mt19937(1));
    drawn.resize(1'000);
    return drawn;
  }

  void ForEach(auto visit) const {
    int64_t ordinal = 0;
    for (const int64_t cell : cells) visit(cell, ordinal++);
  }

  std::vector<int64_t> cells = Draw();
  Layout layout = Layout::IndexedBlock(1, cells, Layout::Of<Cell>()).value();
};

enum class Motion : uint8_t { kPut, kGet, kSum, kPutAlike };

// The local side is packed, except that with kPutAlike it has the target's layout.
template <typename Cells, Motion kMotion>
void Scattered(State& state, Epoch& epoch) {
  const Cells cells;
  const Layout& there = cells.layout;
  const Layout cell = Layout::Of<Cell>();
  const auto count = static_cast<int64_t>(there.size() / sizeof(Cell));
  const auto transfer = [&, local = job.local.data()] {
    if (kMotion == Motion::kPut) epoch.Put(kTarget, 0, there, {local, cell, count});
    if (kMotion == Motion::kGet) epoch.Get(kTarget, 0, there, {local, cell, count});
    if (kMotion == Motion::kSum) epoch.Accumulate(kTarget, 0, there, {local, cell, count}, kSum);
    if (kMotion == Motion::kPutAlike) epoch.Put(kTarget, 0, there, {local, there});
  };
  Race(state, epoch, transfer, [&](Cell* remote, Cell* local) {
    cells.ForEach([=](int64_t at, int64_t ordinal) {
      if (kMotion == Motion::kPut) remote[at] = local[ordinal];
      if (kMotion == Motion::kGet) local[ordinal] = remote[at];
      if (kMotion == Motion::kSum) remote[at] += local[ordinal];
      if (kMotion == Motion::kPutAlike) remote[at] = local[at];
    });
  });
}

void Register() {
  using benchmark::RegisterBenchmark;
  RegisterBenchmark("Put", InEpoch<Put<false>>);
  RegisterBenchmark("Get", InEpoch<Get<false>>);
  RegisterBenchmark("PutFlush", InEpoch<Put<true>>);
  RegisterBenchmark("GetFlush", InEpoch<Get<true>>);
  RegisterBenchmark("FetchAndAdd", InEpoch<FetchAndAdd<false>>);
  RegisterBenchmark("FetchAndAddFlush", InEpoch<FetchAndAdd<true>>);
  RegisterBenchmark("LockPutUnlock/exclusive", LockPutUnlock, LockType::kExclusive);
  RegisterBenchmark("LockPutUnlock/shared", LockPutUnlock, LockType::kShared);

  const auto bulk = [](const char* name, void (*body)(State&)) {
    RegisterBenchmark(name, body)->UseManualTime();
  };
  bulk("Megabyte/put", InEpoch<PutMegabyte>);
  bulk("Megabyte/get", InEpoch<GetMegabyte>);
  bulk("Megabyte/sum", InEpoch<SumMegabyte>);
  bulk("Face/put", InEpoch<Scattered<Face, Motion::kPut>>);
  bulk("Face/get", InEpoch<Scattered<Face, Motion::kGet>>);
  bulk("Face/sum", InEpoch<Scattered<Face, Motion::kSum>>);
  bulk("Face/put_from_face", InEpoch<Scattered<Face, Motion::kPutAlike>>);
  bulk("Indexed/put", InEpoch<Scattered<Indexed, Motion::kPut>>);
  bulk("Indexed/get", InEpoch<Scattered<Indexed, Motion::kGet>>);
  bulk("Indexed/sum", InEpoch<Scattered<Indexed, Motion::kSum>>);
}

absl::Status Run() {
  OSC_ASSIGN_OR_RETURN(const World world, World::Join());
  if (world.size() != 2) return absl::FailedPreconditionError("it needs two ranks: oscrun -n 2");
  OSC_ASSIGN_OR_RETURN(auto window, Window<Cell>::Allocate(world, kCells));
  if (world.rank() != kTarget) {
    job.window = &window;
    job.local = window.local();
    OSC_ASSIGN_OR_RETURN(job.remote, window.SharedQuery(kTarget));
    if (job.remote.empty()) return absl::FailedPreconditionError("the ranks share no memory");
    Register();
    benchmark::RunSpecifiedBenchmarks();
  }
  OSC_RETURN_IF_ERROR(std::move(window).Free());
  return job.failed ? absl::InternalError("a check failed") : absl::OkStatus();
}

}  // namespace
}  // namespace osc

int main(int argc, char** argv) {
  benchmark::Initialize(&argc, argv);
  if (benchmark::ReportUnrecognizedArguments(argc, argv)) return 1;
  const absl::Status status = osc::Run();
  if (!status.ok()) std::cerr << "window_benchmark: " << status.message() << "\n";
  return status.ok() ? 0 : 1;
}
