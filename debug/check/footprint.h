// The bytes of a window that an access touches.
//
//   Footprint::Write(message, access);                 // at the origin
//   const Footprint put = Footprint::Read(message);    // at the target
//   if (const std::optional<Span> shared = put.FirstOverlap(get)) ...
//
// A layout stays encoded until a comparison needs its runs, which few do.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "transport/access.h"
#include "transport/wire.h"

namespace osc::debug {

struct Span {
  uint64_t begin = 0;
  uint64_t end = 0;
};

Span BoundsOf(const transport::Access& access);

class Footprint {
 public:
  static void Write(transport::Writer& writer, const transport::Access& access);
  static Footprint Read(transport::Reader& reader);

  const Span& bounds() const { return bounds_; }
  // Empty if the access is one run. Equal for equal layouts.
  const std::string& layout() const { return layout_; }
  // The most memory that it keeps.
  size_t weight() const { return layout_.empty() ? 0 : layout_.size() + kKeptRuns * sizeof(Span); }
  std::optional<Span> FirstOverlap(const Footprint& other) const;
  // Lets go of what FirstOverlap expanded, unless that is little.
  void ForgetRuns() const {
    if (runs_.size() > kKeptRuns) runs_ = std::vector<Span>();
  }

 private:
  static constexpr size_t kKeptRuns = 256;

  // In order, and apart.
  const std::vector<Span>& Runs() const;

  Span bounds_;
  std::string layout_;
  mutable std::vector<Span> runs_;
};

}  // namespace osc::debug
