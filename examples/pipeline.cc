// A pipeline of ranks, paced by notified access alone.
//
//   oscrun -n 4 pipeline --blocks=10000
//
// Rank 0 makes blocks of numbers, and each rank transforms a block and hands it to the next. A rank
// has a ring of slots in its window. Its producer fills one with a notified put, and gets a
// notification back when the slot is free again, so nothing ever waits for a round trip. The last
// rank checks every block.

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <iostream>
#include <span>
#include <utility>
#include <vector>

#include "absl/flags/flag.h"
#include "absl/flags/parse.h"
#include "absl/flags/usage.h"
#include "absl/status/status.h"
#include "absl/strings/str_cat.h"
#include "osc/osc.h"

ABSL_FLAG(uint32_t, blocks, 10000, "Number of blocks that pass through.");
ABSL_FLAG(uint16_t, size, 4096, "Numbers in a block.");

namespace {

constexpr uint64_t kSlots = 8;
// The counters: how many blocks a rank has been given, and how many its consumer is done with.
constexpr int kFilled = 0;
constexpr int kFreed = 1;

uint64_t Transform(uint64_t number, int stage) {
  return (number ^ number >> 29) * 0xbf58476d1ce4e5b9 + static_cast<uint64_t>(stage);
}

bool IsRight(std::span<const uint64_t> block, uint64_t first, int stages) {
  return std::ranges::all_of(block, [&](uint64_t number) {
    uint64_t expected = first++;
    for (int stage = 0; stage < stages; ++stage) expected = Transform(expected, stage);
    return number == expected;
  });
}

absl::Status Run(uint64_t blocks, size_t size) {
  OSC_ASSIGN_OR_RETURN(const auto world, osc::World::Join());
  OSC_ASSIGN_OR_RETURN(
      auto window, osc::Window<uint64_t>::Allocate(world, kSlots * size, {{"osc_name", "ring"}}));
  const int rank = world.rank();
  const bool first = rank == 0;
  const bool last = rank == world.size() - 1;
  std::vector<uint64_t> block(size);

  const auto start = std::chrono::steady_clock::now();
  OSC_ASSIGN_OR_RETURN(auto epoch, window.LockAll());
  for (uint64_t number = 0; number < blocks; ++number) {
    const size_t slot = number % kSlots * size;
    if (!first) OSC_RETURN_IF_ERROR(window.WaitCounter(kFilled, number + 1));
    for (size_t i = 0; i < size; ++i) {
      block[i] = Transform(first ? number * size + i : window.local()[slot + i], rank);
    }
    if (!first) epoch.Notify(rank - 1, kFreed);

    if (!last) {
      if (number >= kSlots) OSC_RETURN_IF_ERROR(window.WaitCounter(kFreed, number - kSlots + 1));
      epoch.PutNotify(rank + 1, slot, block, kFilled);
      // The next round overwrites `block`. This waits for nothing from the consumer.
      OSC_RETURN_IF_ERROR(epoch.FlushLocal(rank + 1));
    } else if (!IsRight(block, number * size, world.size())) {
      return absl::DataLossError(absl::StrCat("block ", number, " is wrong"));
    }
  }
  OSC_RETURN_IF_ERROR(std::move(epoch).Close());

  const std::chrono::duration<double> time = std::chrono::steady_clock::now() - start;
  if (last) {
    std::cout << blocks << " blocks of " << size << " numbers passed through " << world.size()
              << " ranks in " << time.count() << " s, and all are right\n";
  }
  return std::move(window).Free();
}

}  // namespace

int main(int argc, char** argv) {
  absl::SetProgramUsageMessage("Passes blocks through all ranks. Run it under oscrun.");
  if (absl::ParseCommandLine(argc, argv).size() > 1) {
    std::cerr << "pipeline: it takes only flags; see --help\n";
    return 2;
  }
  const absl::Status status = Run(absl::GetFlag(FLAGS_blocks), absl::GetFlag(FLAGS_size));
  if (!status.ok()) std::cerr << "pipeline: " << status.message() << "\n";
  return status.ok() ? 0 : 1;
}
