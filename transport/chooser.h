// Chooses between the stream and direct transfers that this CPU has to make itself. The stream
// copies twice but on two cores, so which is faster depends on how near the cores are and on
// whether the target is polling. Neither can be asked, so each size is timed both ways now and
// then.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include "transport/cpu.h"

namespace osc::transport {

enum class Path : uint8_t { kDirect, kStream };

// For transfers of about one size, in one direction.
class Contest {
 public:
  // The path that has lately been cheaper or, for a few percent of the time, the other.
  Path Choose();
  void Report(Path path, Clock::duration time, uint64_t bytes);

 private:
  // The first transfer on a path finds its data in the wrong cache.
  static constexpr int kTrialTurns = 3;

  // Nanoseconds a byte, by path. Zero until it is known.
  std::array<float, 2> costs_ = {};
  std::array<float, 2> last_samples_ = {};
  Path leader_ = Path::kDirect;
  int trial_turns_ = 0;
  uint32_t turns_since_trial_ = 0;
};

class Chooser {
 public:
  Contest& ContestFor(bool puts, uint64_t size);

  // The stream's time runs from a transfer until the target has confirmed it and all behind it.
  // `load` is the route's.
  void StreamStarted(Contest& contest, uint64_t load);
  void StreamConfirmed(uint64_t load);

 private:
  // By powers of two, from under 16 KiB to 32 MiB and more.
  static constexpr int kSmallestClass = 14;
  static constexpr size_t kClasses = 13;

  std::array<Contest, 2 * kClasses> contests_;
  Contest* timed_ = nullptr;
  Clock::time_point began_;
  uint64_t load_before_ = 0;
};

}  // namespace osc::transport
