#include "debug/statistics.h"

#include <map>
#include <mutex>
#include <string_view>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "debug/process.h"

namespace osc::debug {
namespace {

struct Waits {
  uint64_t count = 0;
  std::chrono::duration<double> time = {};
};

struct Tables {
  std::mutex mutex;
  std::map<std::pair<int, std::string>, Traffic> traffic;
  std::map<std::string_view, Waits> waits;
};

Tables& AllTables() {
  static auto& tables = *new Tables;
  return tables;
}

}  // namespace

void Traffic::Count(const Operation& operation) {
  const size_t kind = operation.element ? 2 : operation.source != nullptr ? 0 : 1;
  operations[kind].fetch_add(1, std::memory_order_relaxed);
  bytes[kind].fetch_add(operation.access.size, std::memory_order_relaxed);
}

Traffic& TrafficTo(int job_rank, const std::string& route) {
  const std::lock_guard lock(AllTables().mutex);
  return AllTables().traffic[{job_rank, route}];
}

void CountWait(const char* call, transport::Clock::duration time) {
  const std::lock_guard lock(AllTables().mutex);
  Waits& waits = AllTables().waits[call];
  ++waits.count;
  waits.time += time;
}

void PrintStatistics() {
  constexpr std::array<const char*, 3> kKinds = {"put", "get", "accumulate"};
  const std::lock_guard lock(AllTables().mutex);
  for (const auto& [key, traffic] : AllTables().traffic) {
    std::string counts;
    for (size_t kind = 0; kind < kKinds.size(); ++kind) {
      if (traffic.operations[kind] == 0) continue;
      absl::StrAppendFormat(&counts, " %1$ss=%2$d %1$s_bytes=%3$d", kKinds[kind],
                            traffic.operations[kind].load(), traffic.bytes[kind].load());
    }
    if (traffic.notifications != 0) {
      absl::StrAppend(&counts, " notifications=", traffic.notifications.load());
    }
    if (counts.empty()) continue;
    Print(
        absl::StrCat("rank ", JobRank(), " to rank ", key.first, " by ", key.second, ":", counts));
  }
  for (const auto& [call, waits] : AllTables().waits) {
    Print(absl::StrFormat("rank %d waited in %s: waits=%d seconds=%.6f", JobRank(),
                          std::string(call), waits.count, waits.time.count()));
  }
}

}  // namespace osc::debug
