#include "transport/chooser.h"

#include <algorithm>
#include <bit>
#include <utility>

namespace osc::transport {
namespace {

// Trials may cost one part in this many of the time.
constexpr float kPatience = 32;
constexpr float kLongestWait = 8192;
// A path that is this many times slower is so with warm caches too.
constexpr float kHopeless = 3;

Path Other(Path path) { return path == Path::kDirect ? Path::kStream : Path::kDirect; }

}  // namespace

Path Contest::Choose() {
  const auto cost = [&](Path path) { return costs_[static_cast<size_t>(path)]; };
  if (cost(Other(leader_)) != 0 && cost(Other(leader_)) < cost(leader_)) {
    leader_ = Other(leader_);
    trial_turns_ = 0;
    turns_since_trial_ = 0;
  }
  if (cost(leader_) == 0) return leader_;
  const float ratio = cost(Other(leader_)) / cost(leader_);
  if (trial_turns_ > 0 && ratio < kHopeless) {
    --trial_turns_;
    return Other(leader_);
  }
  const float loss = (ratio - 1) * (ratio < kHopeless ? kTrialTurns : 1);
  // The first trial comes early, but not before the pages have been touched.
  const float wait = ratio == 0 ? 2 : std::min(kPatience * (1 + loss), kLongestWait);
  const bool due = static_cast<float>(++turns_since_trial_) >= wait;
  trial_turns_ = due ? kTrialTurns - 1 : 0;
  if (due) turns_since_trial_ = 0;
  return due ? Other(leader_) : leader_;
}

void Contest::Report(Path path, Clock::duration time, uint64_t bytes) {
  const float sample = static_cast<float>(std::max<Clock::rep>(time.count(), 1)) /
                       static_cast<float>(std::max<uint64_t>(bytes, 1));
  // Noise only adds time, so a cost falls at once, but rises in steps and never for one slow
  // sample.
  float& cost = costs_[static_cast<size_t>(path)];
  const float last = std::exchange(last_samples_[static_cast<size_t>(path)], sample);
  cost = cost == 0 || sample < cost ? sample : cost + (std::min(sample, last) - cost) / 4;
}

Contest& Chooser::ContestFor(bool puts, uint64_t size) {
  const auto size_class = static_cast<size_t>(std::bit_width(size >> kSmallestClass));
  return contests_[2 * std::min(size_class, kClasses - 1) + (puts ? 1 : 0)];
}

void Chooser::StreamStarted(Contest& contest, uint64_t load) {
  if (timed_ != nullptr) return;
  timed_ = &contest;
  began_ = Clock::now();
  load_before_ = load;
}

void Chooser::StreamConfirmed(uint64_t load) {
  if (timed_ == nullptr) return;
  std::exchange(timed_, nullptr)->Report(Path::kStream, Clock::now() - began_, load - load_before_);
}

}  // namespace osc::transport
