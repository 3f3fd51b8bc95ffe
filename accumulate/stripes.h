// The locks that make accumulates on a rank's memory atomic, striped by window offset. An element
// belongs to the stripe of its first byte. They live in the rank's control block, zeroed.
#pragma once

#include <algorithm>
#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>

#include "transport/cpu.h"

namespace osc::accumulate {

class Stripes {
 public:
  static constexpr uint64_t kWidth = uint64_t{16} * 1024;
  static constexpr uint32_t kCount = 16;
  // Bit i stands for stripe i.
  using Set = uint32_t;

  static uint32_t Of(uint64_t offset) { return offset / kWidth % kCount; }
  // The stripes of the `size` bytes, at least one, from `offset`.
  static Set Covering(uint64_t offset, uint64_t size) {
    const uint64_t count = std::min<uint64_t>((offset % kWidth + size - 1) / kWidth + 1, kCount);
    const Set unwrapped = ((Set{1} << count) - 1) << Of(offset);
    return (unwrapped | unwrapped >> kCount) & ((Set{1} << kCount) - 1);
  }

  // For the NIC: where a stripe's word lies, and what it holds while the rank has it.
  static size_t OffsetOf(uint32_t stripe) { return stripe * sizeof(Word); }
  static uint64_t NameOf(int rank) { return static_cast<uint64_t>(rank) + 1; }
  // Stripes that are always taken, for memory that the CPU must not update.
  static Stripes& Barred();

  bool TryLock(uint32_t stripe, int rank) {
    uint64_t free = 0;
    return words_[stripe].holder.compare_exchange_strong(
        free, NameOf(rank), std::memory_order_acquire, std::memory_order_relaxed);
  }
  void Unlock(uint32_t stripe) { words_[stripe].holder.store(0, std::memory_order_release); }

  // Takes all of them, spinning briefly, and returns -1; or takes none and returns a holder's rank.
  int LockAllOrNone(Set set, int rank);
  void UnlockAll(Set set);

 private:
  struct alignas(transport::kCacheLine) Word {
    // The holder's rank plus one, so that its death can be noticed.
    std::atomic<uint64_t> holder;
  };

  std::array<Word, kCount> words_;
};

}  // namespace osc::accumulate
