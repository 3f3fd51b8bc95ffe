// Measures stretches of one thread's work: their time, or what they execute.
//
//   Meter meter(/*counts=*/false);
//   meter.Start();
//   Work();
//   meter.Stop();
#pragma once

#include <cstdint>

namespace osc::bench {

struct Counts {
  uint64_t instructions = 0;
  uint64_t system_calls = 0;
  uint64_t allocations = 0;
};

class Meter {
 public:
  // Counting steps through the code, so it is exact on a loaded machine and needs no hardware
  // counters, but takes microseconds an instruction. It works on x86-64 only.
  explicit Meter(bool counts);

  void Start();
  void Stop();
  // For work that is not measured by the wall clock.
  void Add(double seconds) { seconds_ += seconds; }

  double seconds() const { return seconds_; }
  Counts counts() const;

 private:
  bool counts_;
  double started_ = 0;
  double seconds_ = 0;
};

double Now();

// Keeps the core busy without calling any library.
void Compute(double seconds);

// Stops the compiler from merging or dropping the memory accesses on either side.
inline void KeepMemory() { asm volatile("" ::: "memory"); }

}  // namespace osc::bench
