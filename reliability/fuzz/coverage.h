// Marks the part of a fuzzer's run whose coverage counts.
//
//   const CountCoverage counted;
//   Decode(input);
#pragma once

namespace osc::reliability {

// Covers this thread, for the object's life.
class CountCoverage {
 public:
  CountCoverage();
  ~CountCoverage();
};

}  // namespace osc::reliability
