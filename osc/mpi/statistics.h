// What OSC_STATS=1 prints at exit.
//
//   Count(Served::kPuts);
#pragma once

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>

namespace osc::mpi {

enum class Served : uint8_t { kWindows, kPuts, kGets, kAccumulates, kAtomics, kSynchronizations };
inline constexpr size_t kServedKinds = static_cast<size_t>(Served::kSynchronizations) + 1;

struct Statistics {
  bool enabled = false;
  std::array<std::atomic<uint64_t>, kServedKinds> counts = {};
};
[[gnu::visibility("hidden")]] inline constinit Statistics statistics;

inline void Count(Served kind) {
  if (statistics.enabled) [[unlikely]] {
    statistics.counts[static_cast<size_t>(kind)].fetch_add(1, std::memory_order_relaxed);
  }
}

}  // namespace osc::mpi
