// The buffers of a transfer workload, and what they must hold after it.
//
//   TransferData data(spec);
//   data.Fill(window);
//   ... `updates` times, move data.source() to each of data.places() ...
//   return data.CheckTarget(window, updates);
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "benchmarks/worker/spec.h"

namespace osc::bench {

inline constexpr int kOrigin = 0;
inline constexpr int kTarget = 1;

class TransferData {
 public:
  explicit TransferData(const Spec& spec);

  const Geometry& geometry() const { return geometry_; }
  // The index in the window of each call in a batch.
  const std::vector<int64_t>& places() const { return places_; }
  // A spare element after all of those.
  int64_t spare() const { return cells_; }
  int64_t window_elements() const { return cells_ + 1; }
  // Call i of a batch has the local bytes from i * step() on.
  size_t step() const { return step_; }
  const std::byte* source() const { return source_.data(); }
  std::byte* result(int thread) { return results_[static_cast<size_t>(thread)].data(); }

  void Fill(std::byte* window) const;
  // Also checks that nothing else was written, and leaves the window as Fill did.
  bool CheckTarget(std::byte* window, int64_t updates) const;
  // The last batch's results, where there was one origin.
  bool CheckResults(int64_t updates) const;

 private:
  template <typename Visit>
  void ForEachNumber(Visit visit) const;
  template <typename Number>
  Number Operand(size_t index) const;
  template <typename Number>
  Number After(int64_t updates, size_t remote, size_t local) const;

  Spec spec_;
  Geometry geometry_;
  std::vector<int64_t> places_;
  int64_t cells_;
  size_t step_;
  std::vector<std::byte> source_;
  std::vector<std::vector<std::byte>> results_;
};

}  // namespace osc::bench
