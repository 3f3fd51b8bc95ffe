// The job that the launcher tests run. It checks its own results, and says which routes it used.
// With --until-error it repeats until a call fails.
#include <algorithm>
#include <cstdio>
#include <string>
#include <string_view>
#include <vector>

#include "osc/osc.h"

namespace {

using Window = osc::Window<int64_t>;

constexpr int64_t kIncrements = 40;
constexpr size_t kAtomicCounter = 0;
constexpr size_t kLockedCounter = 1;
constexpr size_t kBlock = 2;
constexpr size_t kBlockSize = 200'000;

absl::Status Require(bool condition, const char* failure) {
  return condition ? absl::OkStatus() : absl::InternalError(failure);
}

// Neighbours and remote ranks contend for the lock and the counters of rank 0.
absl::Status Increment(Window& window) {
  OSC_ASSIGN_OR_RETURN(auto shared, window.LockAll());
  shared.Accumulate(0, kAtomicCounter, 1, osc::kSum);
  OSC_RETURN_IF_ERROR(std::move(shared).Close());

  OSC_ASSIGN_OR_RETURN(auto exclusive, window.Lock(osc::LockType::kExclusive, 0));
  int64_t count = 0;
  exclusive.Get(0, kLockedCounter, count);
  OSC_RETURN_IF_ERROR(exclusive.Flush(0));
  exclusive.Put(0, kLockedCounter, count + 1);
  return std::move(exclusive).Close();
}

absl::Status Round(const osc::World& world, Window& window) {
  const std::span<int64_t> mine = window.local();
  std::ranges::fill(mine, 0);
  const int right = (world.rank() + 1) % world.size();
  const std::vector<int64_t> block(kBlockSize, right + 1);
  OSC_ASSIGN_OR_RETURN(auto epoch, window.Fence());
  epoch.Put(right, kBlock, std::span(block));
  OSC_RETURN_IF_ERROR(std::move(epoch).Close());
  const auto arrived =
      static_cast<size_t>(std::ranges::count(mine.subspan(kBlock), world.rank() + 1));
  OSC_RETURN_IF_ERROR(Require(arrived == kBlockSize, "the block is wrong"));

  for (int64_t i = 0; i < kIncrements; ++i) OSC_RETURN_IF_ERROR(Increment(window));
  OSC_RETURN_IF_ERROR(world.Barrier());
  const int64_t total = world.rank() == 0 ? kIncrements * world.size() : 0;
  return Require(mine[kAtomicCounter] == total && mine[kLockedCounter] == total,
                 "increments were lost");
}

absl::Status Run(bool until_error) {
  OSC_ASSIGN_OR_RETURN(const auto world, osc::World::Join());
  OSC_ASSIGN_OR_RETURN(auto window, Window::Allocate(world, kBlock + kBlockSize));
  OSC_RETURN_IF_ERROR(Round(world, window));
  if (until_error) {
    std::printf("rank %d of %d is running\n", world.rank(), world.size());
    std::fflush(stdout);
    while (true) OSC_RETURN_IF_ERROR(Round(world, window));
  }
  std::string mapped;
  for (int rank = 0; rank < world.size(); ++rank) {
    OSC_ASSIGN_OR_RETURN(const auto elements, window.SharedQuery(rank));
    if (!elements.empty()) mapped += " " + std::to_string(rank);
  }
  const std::string routes = window.hints()["osc_transport"];
  OSC_RETURN_IF_ERROR(std::move(window).Free());
  std::printf("rank %d of %d is done; routes: %s; mapped:%s\n", world.rank(), world.size(),
              routes.c_str(), mapped.c_str());
  return absl::OkStatus();
}

}  // namespace

int main(int argc, char** argv) {
  const absl::Status status = Run(argc > 1 && std::string_view(argv[1]) == "--until-error");
  if (!status.ok()) std::fprintf(stderr, "%s\n", status.ToString().c_str());
  return status.ok() ? 0 : 1;
}
