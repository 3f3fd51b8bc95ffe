// A shape repeated some number of times, and the loops that move data through one. A `position`
// counts bytes of data in the shape's order, so a transfer can go in pieces. No loop allocates.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "transport/layout/shape.h"

namespace osc::transport {

// Refers to its shape, which must outlive it.
struct Pattern {
  // One run of `size` bytes at offset 0.
  static Pattern Bytes(uint64_t size) { return {.size = size, .end = static_cast<int64_t>(size)}; }
  // Refuses a size or a bound that does not fit in int64_t.
  static absl::StatusOr<Pattern> Of(const Shape& shape, uint64_t count) {
    if (Pattern pattern; TryOf(shape, count, pattern)) [[likely]]
      return pattern;
    return OfScattered(shape, count);
  }
  // The same, into a new `pattern`, for the usual cases: a run of data, or one repetition.
  [[gnu::always_inline]] static bool TryOf(const Shape& shape, uint64_t count, Pattern& pattern) {
    pattern.begin = shape.data_begin();
    if (!shape.contiguous()) {
      pattern.shape = &shape;
      pattern.size = shape.size();
      pattern.end = shape.data_end();
      return count == 1;
    }
    int64_t size = 0;
    const bool run = (count == 1 || shape.extent() == static_cast<int64_t>(shape.size())) &&
                     !__builtin_mul_overflow(shape.size(), count, &size) && size != 0 &&
                     !__builtin_add_overflow(pattern.begin, size, &pattern.end);
    pattern.size = static_cast<uint64_t>(size);
    return run;
  }

  bool contiguous() const { return shape == nullptr; }
  // The mean length of a run, or UINT64_MAX if there is only one.
  uint64_t MeanRun() const;

  // Null if the data is the one run [begin, end).
  const Shape* shape = nullptr;
  uint64_t count = 1;
  // Bytes of data, which lie in [begin, end) from the base address.
  uint64_t size = 0;
  int64_t begin = 0;
  int64_t end = 0;

 private:
  static absl::StatusOr<Pattern> OfScattered(const Shape& shape, uint64_t count);
};

// `base + offset`, which is defined for a null base too.
template <typename Byte, typename Offset>
Byte* Displace(Byte* base, Offset offset) {
  return reinterpret_cast<Byte*>(reinterpret_cast<uintptr_t>(base) +
                                 static_cast<uintptr_t>(offset));
}

// `count` runs of `length` bytes. Run i is at `offset + i * stride`, or at `offset + offsets[i]`
// where that list is given.
struct Sweep {
  // Wraps, like an address.
  uint64_t OffsetOf(uint64_t i) const {
    return static_cast<uint64_t>(offset) + (offsets != nullptr ? static_cast<uint64_t>(offsets[i])
                                                               : i * static_cast<uint64_t>(stride));
  }

  int64_t offset;
  uint64_t length;
  uint64_t count;
  int64_t stride;
  const int64_t* offsets;
};

template <typename Byte>
struct StridedRuns {
  Byte* operator()(uint64_t i) const { return origin + static_cast<int64_t>(i) * stride; }
  Byte* origin;
  int64_t stride;
};

template <typename Byte>
struct ListedRuns {
  Byte* operator()(uint64_t i) const { return Displace(origin, offsets[i]); }
  Byte* origin;
  const int64_t* offsets;
};

// Calls `use` with a function from i to the address of the sweep's run i, so that a loop over the
// runs is compiled once for strides and once for lists.
template <typename Byte, typename Use>
[[gnu::always_inline]] inline void WithAddresses(const Sweep& sweep, Byte* base, Use use) {
  Byte* const first = Displace(base, sweep.offset);
  if (sweep.offsets != nullptr) {
    use(ListedRuns<Byte>{first, sweep.offsets});
  } else {
    use(StridedRuns<Byte>{first, sweep.stride});
  }
}

// Visits the data in [position, position + size), in order, in as few sweeps as it can. To that
// end it may cut short runs into granules. A sweep's list lasts only as long as the visit.
void ForEachSweep(const Pattern& pattern, uint64_t position, uint64_t size,
                  absl::FunctionRef<void(const Sweep&)> visit);

// A base may be null when the offsets are addresses (MPI_BOTTOM).
void Pack(const Pattern& pattern, const std::byte* base, uint64_t position,
          std::span<std::byte> packed);
void Unpack(const Pattern& pattern, std::byte* base, uint64_t position,
            std::span<const std::byte> packed);
void Unpack(const Sweep& sweep, std::byte* base, const std::byte* packed);
// Copies `from.size` bytes, which must not exceed `to.size`.
void Copy(const Pattern& to, std::byte* to_base, const Pattern& from, const std::byte* from_base);

}  // namespace osc::transport
