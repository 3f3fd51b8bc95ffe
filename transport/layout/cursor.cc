#include "transport/layout/cursor.h"

#include <algorithm>
#include <span>

namespace osc::transport {

uint64_t CountRuns(const Pattern& pattern) {
  if (pattern.contiguous()) return 1;
  const Shape::Details* const details = pattern.shape->details();
  if (details == nullptr) return pattern.count;
  return pattern.size / details->positions.back() * details->runs();
}

Cursor::Cursor(const Pattern& pattern, uint64_t position, Rows rows) {
  if (pattern.contiguous()) {
    origin_ = pattern.begin;
    length_ = pattern.size;
    taken_ = position;
    return;
  }

  const Shape& shape = *pattern.shape;
  if (const Shape::Details* const details = shape.details()) {
    length_ = details->common_length;
    row_runs_ = details->runs();
    if (row_runs_ == 1) {
      origin_ = details->offsets[0];
    } else if (rows == Rows::kLong && !details->granule_offsets.empty()) {
      length_ = details->granule;
      row_runs_ = details->granule_offsets.size();
      offsets_ = details->granule_offsets.data();
    } else {
      offsets_ = details->offsets.data();
      if (length_ == 0) positions_ = details->positions.data();
    }
    for (const Dimension& dimension : details->dimensions) Enclose(dimension);
  } else {
    origin_ = shape.data_begin();
    length_ = shape.size();
  }
  Enclose({pattern.count, shape.extent()});
  if (position != 0) Seek(position);
  // Even a caller that takes whole tiles gains if those are tiny.
  while (depth_ != 0 && !ragged() &&
         row_runs_ * (rows == Rows::kLong ? 1 : levels_[0].dimension.count) <= kMaxBundle / 8) {
    Bundle();
  }
  SizeRow();
}

void Cursor::Enclose(const Dimension& outer) {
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
}

void Cursor::Seek(uint64_t position) {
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

void Cursor::Bundle() {
  const auto [count, stride] = levels_[0].dimension;
  const uint64_t index = levels_[0].index;
  const uint64_t runs = row_runs_;
  const uint64_t rows = std::min(count, kMaxBundle / runs);
  for (uint64_t run = 0; run < runs; ++run) {
    const int64_t first = offsets_ != nullptr ? offsets_[run] : static_cast<int64_t>(run) * stride_;
    for (uint64_t row = 0; row < rows; ++row) {
      bundle_[row * runs + run] = first + static_cast<int64_t>(row) * stride;
    }
  }
  offsets_ = bundle_.data();
  row_runs_ = rows * runs;
  run_ += index % rows * runs;
  origin_ -= static_cast<int64_t>(index % rows) * stride;
  if (rows == count) {
    std::shift_left(levels_.begin(), levels_.begin() + depth_--, 1);
    return;
  }
  levels_[0] = {{(count - 1) / rows + 1, stride * static_cast<int64_t>(rows)}, index / rows};
  bundle_runs_ = row_runs_;
  last_bundle_runs_ = count % rows * runs;
}

}  // namespace osc::transport
