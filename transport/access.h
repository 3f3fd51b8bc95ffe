// The data of an operation, at its origin and at its target.
#pragma once

#include <cstddef>
#include <cstdint>

#include "transport/layout/pattern.h"
#include "transport/layout/shape.h"

namespace osc::transport {

// Data in this process.
template <typename Byte>
struct Buffer {
  Byte* base;
  Pattern pattern;
};
using Source = Buffer<const std::byte>;
using Destination = Buffer<std::byte>;

// Data in a target's window: `size` bytes are moved, at most the pattern's.
struct Access {
  uint64_t offset;
  Pattern pattern;
  uint64_t size;
};

// A checked part of a window: `size` bytes of the pattern's data, from `position` on.
struct Place {
  uint64_t offset = 0;
  Pattern pattern = {};
  uint64_t position = 0;
  uint64_t size = 0;
};

// A pattern with its own copy of the shape, since a caller may free its layout after the call.
class KeptPattern {
 public:
  explicit KeptPattern(const Pattern& pattern) : pattern_(pattern) {
    if (pattern.contiguous()) return;
    shape_ = *pattern.shape;
    pattern_.shape = &shape_;
  }
  KeptPattern(const KeptPattern&) = delete;
  KeptPattern& operator=(const KeptPattern&) = delete;

  const Pattern& get() const { return pattern_; }

 private:
  Shape shape_;
  Pattern pattern_;
};

}  // namespace osc::transport
