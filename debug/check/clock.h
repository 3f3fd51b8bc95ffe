// The process's vector clock: how much it knows of each process's completed accesses.
//
//   const Stamp done = Tick();        // an access completes
//   Merge(times_from_a_peer);         // at any synchronization
//   if (Knows(*Now(), other_done)) ...  // that access comes before all that follows here
//
// Threads share the clock, so they count as ordered. Any thread may call the functions.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "transport/wire.h"

namespace osc::debug {

// Each process has two hands. One counts its own events. The other counts its notifications, which
// complete accesses for whoever sees them, while the process itself cannot tell that they have.
using Times = std::vector<uint64_t>;
size_t HandCount();

struct Stamp {
  uint64_t hand = 0;
  uint64_t time = 0;
};

inline bool Knows(const Times& times, const Stamp& stamp) {
  return stamp.hand < times.size() && times[stamp.hand] >= stamp.time;
}

// The same object for as long as the clock stands still.
std::shared_ptr<const Times> Now();
Stamp Tick();
// What Tick will return next.
Stamp NextTick();
// The clock does not show it until it is merged in.
Stamp TickNotification();
void Merge(std::span<const uint64_t> times);
void Merge(const Stamp& stamp);

void AddTimes(transport::Writer& writer, const Times& times);
Times TakeTimes(transport::Reader& reader);

// The clock as bytes, to travel by some other means. Empty if the checker is off.
std::string ExportClock();
absl::Status ImportClock(const std::string& bytes);

}  // namespace osc::debug
