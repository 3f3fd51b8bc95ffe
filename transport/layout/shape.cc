#include "transport/layout/shape.h"

#include <algorithm>
#include <atomic>
#include <numeric>
#include <optional>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "transport/error.h"
#include "transport/layout/cursor.h"
#include "transport/layout/details.h"
#include "transport/layout/pattern.h"

namespace osc::transport {
namespace {

using Details = Shape::Details;

absl::Status Overflow() {
  return Error(ErrorClass::kType, "the layout's size or bounds overflow 64 bits");
}

uint64_t CommonLength(const Details& details) {
  const std::span<const uint64_t> positions = details.positions;
  for (size_t end = 2; end < positions.size(); ++end) {
    if (positions[end] - positions[end - 1] != positions[1]) return 0;
  }
  return positions[1];
}

// The dimensions that generate `offsets` from the first one, if there are such.
std::optional<Details::Dimensions> AsGrid(std::span<const int64_t> offsets) {
  Details::Dimensions grid;
  for (size_t step = 1; step < offsets.size(); step *= grid.back().count) {
    const size_t points = offsets.size() / step;
    const auto gap_before = [&](size_t i) { return offsets[i * step] - offsets[(i - 1) * step]; };
    const int64_t stride = gap_before(1);
    size_t count = 2;
    while (count < points && gap_before(count) == stride) ++count;
    if (points % count != 0) return std::nullopt;
    for (size_t i = count; i < points; ++i) {
      if (i % count != 0 && gap_before(i) != stride) return std::nullopt;
    }
    grid.push_back({count, stride});
  }
  return grid;
}

// For runs that differ in length.
std::vector<int64_t> GranuleOffsets(const Details& details) {
  constexpr uint64_t kMaxGranule = 16;
  constexpr uint64_t kMaxPerRun = 8;
  constexpr uint64_t kMaxOffsets = uint64_t{1} << 20;
  const uint64_t count = details.positions.back() / details.granule;
  std::vector<int64_t> offsets;
  if (details.granule > kMaxGranule || count > std::min(kMaxPerRun * details.runs(), kMaxOffsets)) {
    return offsets;
  }
  offsets.resize(count);
  int64_t* next = offsets.data();
  const uint64_t granule = details.granule;
  for (size_t run = 0; run < details.runs(); ++run) {
    const int64_t first = details.offsets[run];
    for (uint64_t at = 0, length = details.length(run); at < length; at += granule) {
      *next++ = first + static_cast<int64_t>(at);
    }
  }
  return offsets;
}

uint64_t Granule(const Details& details) {
  uint64_t granule = details.length(0);
  for (size_t run = 1; run < details.runs(); ++run) {
    // Most often it soon is a power of two that divides all the rest.
    const uint64_t length = details.length(run);
    if (((granule | length) & (granule - 1)) != 0) granule = std::gcd(granule, length);
  }
  return granule;
}

void Normalise(Details& details) {
  Details::Dimensions& dimensions = details.dimensions;
  const bool even = CommonLength(details) != 0;
  if (even && details.runs() > 1) {
    if (const auto grid = AsGrid(details.offsets)) {
      dimensions.insert(dimensions.begin(), grid->begin(), grid->end());
      details.offsets.resize(1);
      details.offsets.shrink_to_fit();
      details.positions.resize(2);
      details.positions.shrink_to_fit();
    }
  }
  size_t kept = 0;
  for (const Dimension next : dimensions) {
    if (next.count == 1) continue;
    if (kept == 0 && details.runs() == 1 &&
        next.stride == static_cast<int64_t>(details.length(0))) {
      details.positions[1] *= next.count;
    } else if (kept != 0 && dimensions[kept - 1].ContinuesAt(next.stride)) {
      dimensions[kept - 1].count *= next.count;
    } else {
      dimensions[kept++] = next;
    }
  }
  dimensions.resize(kept);
  details.common_length = even ? details.length(0) : 0;
  details.granule = even ? details.common_length : Granule(details);
  details.granule_offsets = even ? std::vector<int64_t>() : GranuleOffsets(details);
}

// The distance between `blocks`, if they differ in nothing else and it is constant.
std::optional<int64_t> CommonStride(std::span<const Shape::Block> blocks) {
  const Wide stride = blocks.size() == 1 ? 0 : Wide{blocks[1].offset} - blocks[0].offset;
  for (size_t i = 1; i < blocks.size(); ++i) {
    if (blocks[i].shape != blocks[0].shape || blocks[i].count != blocks[0].count ||
        Wide{blocks[i].offset} - blocks[i - 1].offset != stride) {
      return std::nullopt;
    }
  }
  return Fits(stride) ? std::optional(static_cast<int64_t>(stride)) : std::nullopt;
}

// Refuses `blocks` unless their runs can be listed.
absl::Status CheckListable(std::span<const Shape::Block> blocks) {
  Wide size = 0;
  Wide runs = 0;
  for (const Shape::Block& block : blocks) {
    const absl::StatusOr<Pattern> pattern = Pattern::Of(*block.shape, block.count);
    if (!pattern.ok()) return Overflow();
    if (pattern->size == 0) continue;
    size += pattern->size;
    const Reach data = {Wide{block.offset} + pattern->begin, Wide{block.offset} + pattern->end};
    if (!Fits(size) || !data.fits()) return Overflow();
    runs += CountRuns(*pattern);
  }
  if (runs <= Shape::kMaxRuns) return absl::OkStatus();
  return Error(ErrorClass::kType,
               absl::StrCat("the layout has more than ", Shape::kMaxRuns, " irregular runs"));
}

}  // namespace

// The bounds that resized parts give to a whole, as MPI's lower and upper markers do.
class Shape::Bounds {
 public:
  [[nodiscard]] bool Add(const Block& block, uint64_t count, int64_t stride) {
    const Shape& part = *block.shape;
    if (!part.resized_ || block.count == 0) return true;
    const Wide begin = Wide{block.offset} + part.lower_bound_;
    Reach reach = {begin, begin + part.extent_};
    if (block.count > kMaxCount || !reach.Repeat(block.count, part.extent_) ||
        !reach.Repeat(count, stride)) {
      return false;
    }
    reach_ = marked_ ? Reach{std::min(reach_.begin, reach.begin), std::max(reach_.end, reach.end)}
                     : reach;
    marked_ = true;
    return reach_.fits();
  }

  absl::StatusOr<Shape> ApplyTo(absl::StatusOr<Shape> shape) const {
    if (!shape.ok() || !marked_) return shape;
    return shape->Resized(static_cast<int64_t>(reach_.begin),
                          static_cast<int64_t>(reach_.end - reach_.begin));
  }

 private:
  bool marked_ = false;
  Reach reach_ = {};
};

absl::StatusOr<Shape> Shape::Make(Details&& details) {
  if (details.runs() == 0) return Shape();
  const std::span<const int64_t> offsets = details.offsets;
  const uint64_t* const positions = details.positions.data();
  int64_t first = offsets[0];
  int64_t last = first;
  for (size_t run = 0; run < offsets.size(); ++run) {
    const auto length = static_cast<int64_t>(positions[run + 1] - positions[run]);
    int64_t end = 0;
    if (__builtin_add_overflow(offsets[run], length, &end)) return Overflow();
    first = std::min(first, offsets[run]);
    last = std::max(last, end);
  }
  Reach data = {first, last};
  if (!data.fits()) return Overflow();
  auto size = static_cast<int64_t>(details.positions.back());
  for (const Dimension& dimension : details.dimensions) {
    if (__builtin_mul_overflow(size, dimension.count, &size) ||
        !data.Repeat(dimension.count, dimension.stride)) {
      return Overflow();
    }
  }

  Shape shape;
  shape.size_ = static_cast<uint64_t>(size);
  shape.lower_bound_ = shape.data_begin_ = static_cast<int64_t>(data.begin);
  shape.data_end_ = static_cast<int64_t>(data.end);
  shape.extent_ = shape.data_end_ - shape.data_begin_;
  // Every dimension that is left at least doubles the size, so there are under kMaxDimensions.
  Normalise(details);
  if (details.runs() > 1 || !details.dimensions.empty()) {
    static std::atomic<uint64_t> next_id = 1;
    details.id = next_id.fetch_add(1, std::memory_order_relaxed);
    shape.details_ = std::make_shared<const Details>(std::move(details));
  }
  return shape;
}

absl::StatusOr<Shape> Shape::Repeat(const Block& block, uint64_t count, int64_t stride) {
  if (count == 0 || block.count == 0) return Shape();
  const Shape& inner = *block.shape;
  Bounds bounds;
  if (count > kMaxCount || inner.size_ > kMaxCount || !bounds.Add(block, count, stride)) {
    return Overflow();
  }
  Details details;
  if (!inner.contiguous()) {
    details = *inner.details_;
  } else if (inner.size_ != 0) {
    details.AddRun(inner.data_begin_, inner.size_);
  }
  for (int64_t& offset : details.offsets) {
    if (__builtin_add_overflow(offset, block.offset, &offset)) return Overflow();
  }
  details.dimensions.push_back({block.count, inner.extent_});
  details.dimensions.push_back({count, stride});
  return bounds.ApplyTo(Make(std::move(details)));
}

absl::StatusOr<Shape> Shape::Strided(uint64_t count, uint64_t block_count, int64_t stride,
                                     const Shape& inner) {
  return Repeat({0, block_count, &inner}, count, stride);
}

absl::StatusOr<Shape> Shape::Blocks(std::span<const Block> blocks) {
  if (blocks.empty()) return Shape();
  if (const std::optional<int64_t> stride = CommonStride(blocks)) {
    return Repeat(blocks[0], blocks.size(), *stride);
  }
  OSC_RETURN_IF_ERROR(CheckListable(blocks));
  Bounds bounds;
  Details details;
  for (const Block& block : blocks) {
    if (!bounds.Add(block, 1, 0)) return Overflow();
    OSC_ASSIGN_OR_RETURN(const Pattern pattern, Pattern::Of(*block.shape, block.count));
    if (pattern.size == 0) continue;
    Cursor(pattern, 0).ForEachRun(pattern.size, [&](int64_t offset, uint64_t length) {
      details.AddRun(block.offset + offset, length);
    });
  }
  return bounds.ApplyTo(Make(std::move(details)));
}

std::optional<Shape> Shape::TryIndexed(std::span<const int64_t> counts,
                                       std::span<const int64_t> displacements, int64_t unit,
                                       const Shape& inner) {
  const auto size = static_cast<int64_t>(inner.size_);
  if (!inner.contiguous() || inner.resized_ || inner.data_begin_ != 0 || size <= 0 ||
      displacements.size() > kMaxRuns) {
    return std::nullopt;
  }
  Details details;
  const size_t step = counts.size() == 1 ? 0 : 1;
  const auto run_at = [=](size_t i, int64_t& offset, uint64_t& length) {
    int64_t bytes = 0;
    const bool fits = !__builtin_mul_overflow(counts[i * step], size, &bytes) &&
                      !__builtin_mul_overflow(displacements[i], unit, &offset);
    length = static_cast<uint64_t>(bytes);
    return fits;
  };
  if (!details.AddRuns(displacements.size(), run_at)) return std::nullopt;
  absl::StatusOr<Shape> shape = Make(std::move(details));
  return shape.ok() ? std::optional(*std::move(shape)) : std::nullopt;
}

absl::StatusOr<Shape> Shape::Resized(int64_t lower_bound, int64_t extent) const {
  if (size_ > kMaxCount || !Fits(Wide{lower_bound} + extent)) return Overflow();
  Shape shape = *this;
  shape.lower_bound_ = lower_bound;
  shape.extent_ = extent;
  shape.resized_ = true;
  return shape;
}

uint64_t Shape::id() const { return contiguous() ? 0 : details_->id; }

uint64_t Shape::granule() const { return contiguous() ? size_ : details_->granule; }

}  // namespace osc::transport
