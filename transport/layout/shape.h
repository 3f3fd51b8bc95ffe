// A pattern of bytes in memory, normalised once: a list of runs, repeated under nested strides.
//
//   OSC_ASSIGN_OR_RETURN(Shape column, Shape::Strided(rows, 1, row_bytes, Shape::Bytes(8)));
//   OSC_ASSIGN_OR_RETURN(Pattern one_column, Pattern::Of(column, 1));
//   Pack(one_column, matrix, /*position=*/0, packed);
//
// Offsets, strides and extents are in bytes and follow MPI's type maps: order is kept, and they
// may be negative.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>

#include "absl/status/statusor.h"

namespace osc::transport {

// Immutable, cheap to copy, and safe to share between threads.
class Shape {
 public:
  // Past these limits a constructor or Decode refuses, before it spends the time or memory.
  static constexpr size_t kMaxRuns = size_t{1} << 26;
  static constexpr size_t kMaxDimensions = 64;
  static constexpr size_t kMaxEncodedSize = 16 * (kMaxRuns + kMaxDimensions + 4);

  // `count` repetitions of `*shape`, one extent apart, starting at `offset`.
  struct Block {
    int64_t offset;
    uint64_t count;
    const Shape* shape;
  };

  // Allocates nothing.
  static Shape Bytes(uint64_t size) {
    Shape shape;
    shape.size_ = size;
    shape.extent_ = shape.data_end_ = static_cast<int64_t>(size);
    return shape;
  }
  // `count` blocks, `stride` bytes apart, each of `block_count` repetitions of `inner`.
  static absl::StatusOr<Shape> Strided(uint64_t count, uint64_t block_count, int64_t stride,
                                       const Shape& inner);
  static absl::StatusOr<Shape> Blocks(std::span<const Block> blocks);
  // A quick way to Blocks of one plain `inner`, at `displacements` of `unit` bytes. There is one
  // count for all blocks, or one each. Empty for any other `inner`, and where Blocks would refuse.
  static std::optional<Shape> TryIndexed(std::span<const int64_t> counts,
                                         std::span<const int64_t> displacements, int64_t unit,
                                         const Shape& inner);
  // Like MPI's markers, these bounds outrank those of plain data in any shape built on this one.
  absl::StatusOr<Shape> Resized(int64_t lower_bound, int64_t extent) const;

  // Bytes of data.
  uint64_t size() const { return size_; }
  int64_t lower_bound() const { return lower_bound_; }
  // The distance between repetitions.
  int64_t extent() const { return extent_; }
  // The data lies in [data_begin, data_end). Both are 0 if there is none.
  int64_t data_begin() const { return data_begin_; }
  int64_t data_end() const { return data_end_; }
  // The data is one run.
  bool contiguous() const { return details_ == nullptr; }

  // For a shape that is not contiguous: equal only between shapes with the same runs and strides
  // (Resized keeps it), and never reused in this process. Encode covers just those; the extent
  // travels apart, and Decode's result has the extent of its data.
  uint64_t id() const;
  std::string Encode() const;
  // Checks everything: the bytes come from the network.
  static absl::StatusOr<Shape> Decode(std::span<const std::byte> encoded);

  // The greatest common divisor of the run lengths.
  uint64_t granule() const;

  struct Details;
  const Details* details() const { return details_.get(); }

 private:
  class Bounds;

  // Normalises `details`. The bounds are those of the data.
  static absl::StatusOr<Shape> Make(Details&& details);
  // `count` copies of `block`, `stride` bytes apart.
  static absl::StatusOr<Shape> Repeat(const Block& block, uint64_t count, int64_t stride);

  uint64_t size_ = 0;
  int64_t lower_bound_ = 0;
  int64_t extent_ = 0;
  int64_t data_begin_ = 0;
  int64_t data_end_ = 0;
  bool resized_ = false;
  std::shared_ptr<const Details> details_;
};

}  // namespace osc::transport
