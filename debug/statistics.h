// What OSC_STATS=1 prints at exit: traffic for each peer and route, and time spent waiting.
//
//   TrafficTo(/*job_rank=*/1, "tcp").Count(operation);
#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <string>

#include "debug/call.h"
#include "transport/cpu.h"

namespace osc::debug {

// Any thread may count.
struct Traffic {
  void Count(const Operation& operation);

  // Puts, gets and accumulates.
  std::array<std::atomic<uint64_t>, 3> operations = {};
  std::array<std::atomic<uint64_t>, 3> bytes = {};
  std::atomic<uint64_t> notifications = 0;
};

// Lasts as long as the process.
Traffic& TrafficTo(int job_rank, const std::string& route);

void CountWait(const char* call, transport::Clock::duration time);

void PrintStatistics();

}  // namespace osc::debug
