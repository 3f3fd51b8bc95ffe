// The normal form of a shape: a list of runs, repeated under nested strides.
#pragma once

#include <cstddef>
#include <cstdint>
#include <limits>
#include <vector>

#include "absl/container/inlined_vector.h"
#include "transport/layout/shape.h"

namespace osc::transport {

// Holds the product of a count and an offset, so a result is checked once, with Fits.
__extension__ using Wide = __int128;

inline constexpr uint64_t kMaxCount = std::numeric_limits<int64_t>::max();

constexpr bool Fits(Wide value) { return value == static_cast<int64_t>(value); }

// An interval of offsets.
struct Reach {
  // Covers `count` copies, `stride` apart, where 0 < count <= kMaxCount. False on overflow.
  [[nodiscard]] bool Repeat(uint64_t count, int64_t stride) {
    (stride < 0 ? begin : end) += Wide{count - 1} * stride;
    return fits();
  }
  bool fits() const { return Fits(begin) && Fits(end) && Fits(end - begin); }

  Wide begin;
  Wide end;
};

struct Dimension {
  // Whether a dimension of `outer_stride` around this one only prolongs it.
  bool ContinuesAt(int64_t outer_stride) const { return Wide{count} * stride == outer_stride; }

  uint64_t count;
  int64_t stride;
};

struct Shape::Details {
  size_t runs() const { return offsets.size(); }
  uint64_t length(size_t run) const { return positions[run + 1] - positions[run]; }

  // The caller has checked that the run's end and the total size fit in int64_t.
  void AddRun(int64_t offset, uint64_t size) {
    if (!offsets.empty() && offsets.back() + static_cast<int64_t>(length(runs() - 1)) == offset) {
      positions.back() += size;
    } else {
      offsets.push_back(offset);
      positions.push_back(positions.back() + size);
    }
  }

  // Adds `count` runs to an empty list. run_at(i, offset, size) gives one, which may be empty, or
  // returns false. So does this if that did, or if an end or the total size overflows.
  template <typename RunAt>
  [[nodiscard]] bool AddRuns(size_t count, RunAt run_at) {
    offsets.resize(count);
    positions.resize(count + 1);
    int64_t* const starts = offsets.data();
    uint64_t* const totals = positions.data();
    size_t kept = 0;
    int64_t end = 0;
    int64_t total = 0;
    for (size_t i = 0; i < count; ++i) {
      int64_t offset = 0;
      uint64_t size = 0;
      if (!run_at(i, offset, size)) return false;
      if (size == 0) continue;
      if (kept == 0 || offset != end) starts[kept++] = offset;
      if (size > kMaxCount || __builtin_add_overflow(offset, static_cast<int64_t>(size), &end) ||
          __builtin_add_overflow(total, static_cast<int64_t>(size), &total)) {
        return false;
      }
      totals[kept] = static_cast<uint64_t>(total);
    }
    offsets.resize(kept);
    positions.resize(kept + 1);
    return true;
  }

  // A strided shape fits in place, so that making one takes a single allocation.
  using Dimensions = absl::InlinedVector<Dimension, 4>;
  absl::InlinedVector<int64_t, 2> offsets;
  // Bytes of data before each run, and then in the whole list.
  absl::InlinedVector<uint64_t, 2> positions = {0};
  // Innermost first.
  Dimensions dimensions;
  // The length of every run, or 0 if they differ.
  uint64_t common_length = 0;
  uint64_t granule = 0;
  // Where each granule lies, if the runs differ in length but average only a few granules.
  std::vector<int64_t> granule_offsets;
  uint64_t id = 0;
};

}  // namespace osc::transport
