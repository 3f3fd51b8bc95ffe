#include "transport/layout/cursor.h"

#include <algorithm>
#include <span>

namespace osc::transport {

Cursor::Cursor(const Pattern& pattern, uint64_t position) {
  if (pattern.contiguous()) {
    origin_ = pattern.begin;
    length_ = pattern.size;
    taken_ = position;
    return;
  }

  const Shape& shape = *pattern.shape;
  const Shape::Details* const details = shape.details();
  if (details == nullptr) {
    origin_ = shape.data_begin();
    length_ = shape.size();
  } else {
    length_ = details->common_length;
    row_runs_ = details->runs();
    if (row_runs_ == 1) {
      origin_ = details->offsets[0];
    } else {
      offsets_ = details->offsets.data();
      if (length_ == 0) positions_ = details->positions.data();
    }
  }

  const auto enclose = [this](const Dimension& outer) {
    if (outer.count == 1) return;
    if (depth_ == 0 && row_runs_ == 1) {
      row_runs_ = outer.count;
      stride_ = outer.stride;
    } else if (depth_ == 0 && offsets_ == nullptr &&
               Dimension{row_runs_, stride_}.ContinuesAt(outer.stride)) {
      row_runs_ *= outer.count;
    } else {
      levels_[depth_++] = {outer, 0};
    }
  };
  if (details != nullptr) std::ranges::for_each(details->dimensions, enclose);
  enclose({pattern.count, shape.extent()});
  if (position == 0) return;

  const uint64_t row_size = ragged() ? positions_[row_runs_] : row_runs_ * length_;
  uint64_t row = position / row_size;
  position %= row_size;
  for (Level& level : std::span(levels_).first(depth_)) {
    level.index = row % level.dimension.count;
    row /= level.dimension.count;
    origin_ += static_cast<int64_t>(level.index) * level.dimension.stride;
  }
  if (ragged()) {
    const uint64_t* const after = std::upper_bound(positions_, positions_ + row_runs_, position);
    run_ = static_cast<uint64_t>(after - positions_) - 1;
    taken_ = position - positions_[run_];
  } else {
    run_ = position / length_;
    taken_ = position % length_;
  }
}

uint64_t Cursor::total_runs() const {
  uint64_t runs = row_runs_;
  for (const Level& level : std::span(levels_).first(depth_)) runs *= level.dimension.count;
  return runs;
}

}  // namespace osc::transport
