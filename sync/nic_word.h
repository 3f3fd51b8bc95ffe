// A word in a rank's control block, changed through the NIC, with the methods of std::atomic. Each
// waits for its result, under the engine's lock. An error fails the window, after which words read
// as zero and every exchange succeeds, so that loops end.
#pragma once

#include <atomic>
#include <cstdint>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "transport/port.h"

namespace osc::sync {

// Starts something on the rank's control block and waits for it. False if the window has failed.
bool RunOnControl(transport::Port& port, int rank,
                  absl::FunctionRef<absl::Status(transport::RemoteRegion&)> start);

class NicWord {
 public:
  NicWord(transport::Port& port, int rank, uint64_t offset)
      : port_(port), rank_(rank), offset_(offset) {}

  // NOLINTBEGIN(readability-identifier-naming)
  uint64_t fetch_add(uint64_t addend);
  uint64_t fetch_sub(uint64_t amount) { return fetch_add(0 - amount); }
  uint64_t load(std::memory_order /*order*/ = std::memory_order_seq_cst) { return fetch_add(0); }
  void store(uint64_t value);
  bool compare_exchange_strong(uint64_t& expected, uint64_t desired);
  // NOLINTEND(readability-identifier-naming)

 private:
  transport::Port& port_;
  int rank_;
  uint64_t offset_;
};

}  // namespace osc::sync
