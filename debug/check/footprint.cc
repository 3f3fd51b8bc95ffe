#include "debug/check/footprint.h"

#include <algorithm>

#include "transport/error.h"

namespace osc::debug {
namespace {

using transport::Pattern;
using transport::Shape;

// Goes before the encoded shape.
struct Repetition {
  uint64_t count;
  int64_t extent;
  uint64_t size;
};

absl::Status Expand(const std::string& layout, uint64_t begin, std::vector<Span>& runs) {
  transport::Reader reader(layout);
  const auto repetition = reader.Take<Repetition>();
  OSC_ASSIGN_OR_RETURN(const Shape decoded, Shape::Decode(reader.rest()));
  OSC_ASSIGN_OR_RETURN(const Shape shape, decoded.Resized(0, repetition.extent));
  OSC_ASSIGN_OR_RETURN(const Pattern pattern, Pattern::Of(shape, repetition.count));
  const uint64_t base = begin - static_cast<uint64_t>(pattern.begin);
  ForEachSweep(
      pattern, 0, std::min(repetition.size, pattern.size), [&](const transport::Sweep& sweep) {
        for (uint64_t i = 0; i < sweep.count; ++i) {
          const int64_t step =
              sweep.offsets != nullptr ? sweep.offsets[i] : static_cast<int64_t>(i) * sweep.stride;
          const uint64_t start = base + static_cast<uint64_t>(sweep.offset + step);
          runs.push_back({start, start + sweep.length});
        }
      });
  return absl::OkStatus();
}

void SortAndJoin(std::vector<Span>& runs) {
  if (!std::ranges::is_sorted(runs, {}, &Span::begin)) std::ranges::sort(runs, {}, &Span::begin);
  size_t kept = 0;
  for (const Span& run : runs) {
    if (kept != 0 && run.begin <= runs[kept - 1].end) {
      runs[kept - 1].end = std::max(runs[kept - 1].end, run.end);
    } else {
      runs[kept++] = run;
    }
  }
  runs.resize(kept);
}

}  // namespace

Span BoundsOf(const transport::Access& access) {
  const Pattern& pattern = access.pattern;
  const uint64_t begin = access.offset + static_cast<uint64_t>(pattern.begin);
  return {begin, pattern.contiguous() ? begin + access.size
                                      : access.offset + static_cast<uint64_t>(pattern.end)};
}

void Footprint::Write(transport::Writer& writer, const transport::Access& access) {
  std::string layout;
  if (const Shape* const shape = access.pattern.shape) {
    layout = transport::Writer()
                 .Add(Repetition{access.pattern.count, shape->extent(), access.size})
                 .bytes() +
             shape->Encode();
  }
  writer.Add(BoundsOf(access)).AddText(layout);
}

Footprint Footprint::Read(transport::Reader& reader) {
  Footprint footprint;
  footprint.bounds_ = reader.Take<Span>();
  footprint.layout_ = reader.TakeText();
  return footprint;
}

const std::vector<Span>& Footprint::Runs() const {
  if (!runs_.empty()) return runs_;
  if (layout_.empty()) {
    runs_ = {bounds_};
  } else if (Expand(layout_, bounds_.begin, runs_).ok()) {
    SortAndJoin(runs_);
  }
  return runs_;
}

std::optional<Span> Footprint::FirstOverlap(const Footprint& other) const {
  const std::vector<Span>& mine = Runs();
  const std::vector<Span>& theirs = other.Runs();
  // One access may be a single run in the middle of the other's many.
  const auto skip = [](const std::vector<Span>& runs, uint64_t to) {
    return std::ranges::upper_bound(runs, to, {}, &Span::end);
  };
  auto a = skip(mine, other.bounds_.begin);
  auto b = skip(theirs, bounds_.begin);
  while (a != mine.end() && b != theirs.end()) {
    const Span shared = {std::max(a->begin, b->begin), std::min(a->end, b->end)};
    if (shared.begin < shared.end) return shared;
    ++(a->end <= b->end ? a : b);
  }
  return std::nullopt;
}

}  // namespace osc::debug
