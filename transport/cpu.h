// The few processor and clock primitives that waiting and ordering need.
#pragma once

#include <algorithm>
#include <atomic>
#include <chrono>
#include <utility>

namespace osc::transport {

using Clock = std::chrono::steady_clock;

inline constexpr size_t kCacheLine = 64;

// Orders all earlier loads and stores before all later ones, for compiler and processor.
inline void FullFence() {
#if defined(__x86_64__)
  // A locked instruction is several times cheaper than the mfence that some compilers choose.
  asm volatile("lock orl $0, -4(%%rsp)" ::: "memory", "cc");
#else
  std::atomic_thread_fence(std::memory_order_seq_cst);
#endif
}

inline void Pause() {
#if defined(__x86_64__)
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  asm volatile("yield");
#endif
}

// Keeps off a contended cache line, so that its holder gets several turns for one transfer.
inline void BackOff(Clock::duration time) {
  for (const Clock::time_point end = Clock::now() + time; Clock::now() < end;) Pause();
}

// The pauses between attempts on a lock across a network.
class GrowingPause {
 public:
  Clock::duration Next() { return std::exchange(next_, std::min(2 * next_, kLongest)); }

 private:
  static constexpr Clock::duration kLongest = std::chrono::milliseconds(1);

  Clock::duration next_ = std::chrono::microseconds(10);
};

}  // namespace osc::transport
