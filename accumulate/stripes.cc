#include "accumulate/stripes.h"

#include <bit>

namespace osc::accumulate {
namespace {

// Outlasts a holder that is running; one that was preempted is not worth spinning for.
constexpr int kBackOffs = 6;
constexpr std::chrono::nanoseconds kBackOffTime(800);

}  // namespace

Stripes& Stripes::Barred() {
  static Stripes stripes;
  [[maybe_unused]] static const int holder = stripes.LockAllOrNone((Set{1} << kCount) - 1, 0);
  return stripes;
}

int Stripes::LockAllOrNone(Set set, int rank) {
  int back_offs = 0;
  for (Set left = set; left != 0;) {
    const auto stripe = static_cast<uint32_t>(std::countr_zero(left));
    if (TryLock(stripe, rank)) {
      left &= left - 1;
      continue;
    }
    if (++back_offs <= kBackOffs) {
      transport::BackOff(kBackOffTime);
    } else if (const uint64_t holder = words_[stripe].holder.load(std::memory_order_relaxed)) {
      UnlockAll(set & ~left);
      return static_cast<int>(holder - 1);
    }
  }
  return -1;
}

void Stripes::UnlockAll(Set set) {
  for (; set != 0; set &= set - 1) Unlock(static_cast<uint32_t>(std::countr_zero(set)));
}

}  // namespace osc::accumulate
