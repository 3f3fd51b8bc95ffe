// Walks the runs of a pattern from any position.
//
//   Cursor cursor(pattern, position);
//   while (size != 0) size -= cursor.Take(size).size();
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>

#include "transport/layout/details.h"
#include "transport/layout/pattern.h"

namespace osc::transport {

// A sweep, repeated `rows` times at intervals of `stride`.
struct Tile {
  uint64_t row_size() const { return row.count * row.length; }
  uint64_t size() const { return rows * row_size(); }

  Sweep row;
  uint64_t rows = 1;
  int64_t stride = 0;
};

// At most this many runs, since some may touch.
uint64_t CountRuns(const Pattern& pattern);

// A pattern is a sequence of rows. A row is the shape's list of runs or, where the list has only
// one, the innermost dimension. After the last row the
// cursor returns to the first.
class Cursor {
 public:
  // A caller that works a row at a time does better with long rows: short ones are then bundled,
  // and short ragged runs cut into granules.
  enum class Rows : uint8_t { kNatural, kLong };

  // Requires position < pattern.size.
  Cursor(const Pattern& pattern, uint64_t position, Rows rows = Rows::kNatural);
  Cursor(const Cursor&) = delete;
  Cursor& operator=(const Cursor&) = delete;

  // Whether the runs differ in length.
  bool ragged() const { return positions_ != nullptr; }

  // What is left of the current run if it is begun or ragged, and otherwise of the row; from the
  // start of a row, the like rows that follow it too.
  Tile Peek() const {
    if (taken_ != 0 || ragged()) return {{offset(), length(run_) - taken_, 1, 0, nullptr}};
    return WholeRuns(row_runs_ - run_);
  }
  // Passes `count` runs in each of `rows` rows of what Peek returned. Several rows must be whole.
  void SkipRuns(uint64_t count, uint64_t rows = 1) {
    if (rows > 1) {
      levels_[0].index += rows - 1;
      origin_ += static_cast<int64_t>(rows - 1) * levels_[0].dimension.stride;
    }
    taken_ = 0;
    run_ += count;
    if (run_ == row_runs_) NextRow();
  }
  // Passes at most what is left of the current run.
  void SkipBytes(uint64_t size) {
    taken_ += size;
    if (taken_ == length(run_)) SkipRuns(1);
  }

  // Passes the largest tile of at most `limit` bytes, and returns it.
  [[gnu::always_inline]] Tile Take(uint64_t limit) {
    const uint64_t left = length(run_) - taken_;
    if (taken_ != 0 || left > limit) [[unlikely]] {
      const Sweep part = {offset(), std::min(left, limit), 1, 0, nullptr};
      SkipBytes(part.length);
      return {part};
    }
    uint64_t count = row_runs_ - run_;
    if (count * Wide{left} > limit) count = limit / left;
    if (ragged()) {
      uint64_t equal = 1;
      while (equal < count && length(run_ + equal) == left) ++equal;
      count = equal;
    }
    Tile tile = WholeRuns(count);
    if (tile.size() > limit) tile.rows = limit / tile.row_size();
    SkipRuns(count, tile.rows);
    return tile;
  }

  // Passes `size` bytes, calling visit(offset, length) for each run or part of one.
  template <typename Visit>
  void ForEachRun(uint64_t size, Visit visit) {
    while (size != 0) {
      if (ragged() && taken_ == 0 && positions_[row_runs_] - positions_[run_] <= size) {
        // In locals, because the visitor's stores might alias members.
        const uint64_t* const positions = positions_;
        const int64_t* const offsets = offsets_;
        const int64_t origin = origin_;
        const uint64_t runs = row_runs_;
        size -= positions[runs] - positions[run_];
        for (uint64_t run = run_; run < runs; ++run) {
          visit(origin + offsets[run], positions[run + 1] - positions[run]);
        }
        NextRow();
      } else {
        const uint64_t part = std::min(size, length(run_) - taken_);
        visit(offset(), part);
        SkipBytes(part);
        size -= part;
      }
    }
  }

 private:
  struct Level {
    Dimension dimension;
    uint64_t index;
  };

  static constexpr size_t kMaxBundle = 256;

  void Enclose(const Dimension& outer);
  void Seek(uint64_t position);
  // Makes one row of as many as fit in bundle_.
  void Bundle();

  uint64_t length(uint64_t run) const {
    return ragged() ? positions_[run + 1] - positions_[run] : length_;
  }
  int64_t offset() const {
    return origin_ + (offsets_ != nullptr ? offsets_[run_] : static_cast<int64_t>(run_) * stride_) +
           static_cast<int64_t>(taken_);
  }
  Tile WholeRuns(uint64_t count) const {
    Tile tile = {offsets_ != nullptr ? Sweep{origin_, length(run_), count, 0, offsets_ + run_}
                                     : Sweep{offset(), length_, count, stride_, nullptr}};
    if (count == row_runs_ && depth_ != 0 && last_bundle_runs_ == 0) {
      tile.rows = levels_[0].dimension.count - levels_[0].index;
      tile.stride = levels_[0].dimension.stride;
    }
    return tile;
  }
  void NextRow() {
    run_ = 0;
    for (size_t i = 0; i < depth_; ++i) {
      Level& level = levels_[i];
      if (level.index + 1 < level.dimension.count) {
        ++level.index;
        origin_ += level.dimension.stride;
        break;
      }
      origin_ -= static_cast<int64_t>(level.index) * level.dimension.stride;
      level.index = 0;
    }
    SizeRow();
  }
  void SizeRow() {
    if (last_bundle_runs_ == 0) return;
    row_runs_ =
        levels_[0].index + 1 == levels_[0].dimension.count ? last_bundle_runs_ : bundle_runs_;
  }

  // Run i of the row is at origin_ + offsets_[i], or without that list at origin_ + i * stride_.
  int64_t origin_ = 0;
  const int64_t* offsets_ = nullptr;
  int64_t stride_ = 0;
  // Its length comes from positions_, or without that list is length_.
  const uint64_t* positions_ = nullptr;
  uint64_t length_ = 0;
  uint64_t row_runs_ = 1;
  // Set if the bundles do not divide their dimension, which leaves the last one shorter.
  uint64_t bundle_runs_ = 0;
  uint64_t last_bundle_runs_ = 0;

  uint64_t run_ = 0;
  // Bytes of that run already passed.
  uint64_t taken_ = 0;
  // The dimensions around the row, innermost first. Only depth_ of them are initialised.
  size_t depth_ = 0;
  std::array<Level, Shape::kMaxDimensions + 1> levels_;
  std::array<int64_t, kMaxBundle> bundle_;
};

}  // namespace osc::transport
