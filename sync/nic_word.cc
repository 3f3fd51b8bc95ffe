#include "sync/nic_word.h"

#include <utility>

namespace osc::sync {

using transport::RemoteRegion;

bool RunOnControl(transport::Port& port, int rank,
                  absl::FunctionRef<absl::Status(RemoteRegion&)> start) {
  if (!port.status().ok()) return false;
  const auto& region = port.member(rank).nic_control;
  absl::Status status = transport::RankIsGone(rank, start(*region));
  if (status.ok()) status = port.AwaitRegion(rank, region);
  if (!status.ok()) port.Fail(status);
  return port.status().ok();
}

uint64_t NicWord::fetch_add(uint64_t addend) {
  uint64_t previous = 0;
  const auto start = [&](RemoteRegion& region) {
    return region.FetchAdd(offset_, addend, &previous);
  };
  return RunOnControl(port_, rank_, start) ? previous : 0;
}

bool NicWord::compare_exchange_strong(uint64_t& expected, uint64_t desired) {
  uint64_t previous = 0;
  const auto start = [&](RemoteRegion& region) {
    return region.CompareSwap(offset_, expected, desired, &previous);
  };
  return !RunOnControl(port_, rank_, start) || std::exchange(expected, previous) == previous;
}

void NicWord::store(uint64_t value) {
  uint64_t seen = value;
  while (!compare_exchange_strong(seen, value)) {
  }
}

}  // namespace osc::sync
