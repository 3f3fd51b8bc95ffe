// What a target remembers of the accesses to its part of a window, and the races among them.
//
//   shadow.Add(std::move(visit));  // reports each remembered access that it races with
//
// An origin sends an access once it is complete, with its clock at the start and its stamp at the
// end. Two accesses are ordered if one's start knows the other's end. That test is symmetric and
// exact, so they may arrive in any order, and forgetting one can only hide a race.
#pragma once

#include <array>
#include <compare>
#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "accumulate/element.h"
#include "debug/check/clock.h"
#include "debug/check/findings.h"
#include "debug/check/footprint.h"

namespace osc::debug {

// When something went on.
struct Interval {
  bool Precedes(const Interval& other) const { return Knows(*other.start, end); }
  bool OrderedWith(const Interval& other) const { return Precedes(other) || other.Precedes(*this); }

  std::shared_ptr<const Times> start;
  Stamp end;
};

// One access.
struct Visit {
  int origin = 0;
  std::string call;
  bool writes = false;
  // Set for accumulates.
  std::optional<ElementType> element;
  Footprint footprint;
  Interval interval;
  // An atomic update of one element has also ended for a rank that has seen its effect: one that
  // has fetched the cell, and knows this stamp.
  std::optional<Stamp> issued;
  bool fetched_before = false;
};

class Shadow {
 public:
  explicit Shadow(Findings& findings) : findings_(findings) {}

  void Add(Visit visit);

 private:
  // Accesses with one key differ only in time. The order puts those of like length together, so
  // that all which overlap a span lie in a few stretches of the map.
  struct Key {
    auto operator<=>(const Key&) const = default;

    int length_bits;
    uint64_t begin;
    uint64_t end = 0;
    int origin = 0;
    int manner = 0;
    size_t layout_hash = 0;
  };
  // The latest few, since an access may arrive after later ones.
  using History = std::vector<Visit>;
  struct Generation {
    std::map<Key, History> histories;
    uint64_t lengths = 0;
    size_t bytes = 0;
  };

  void Search(const Generation& generation, const Visit& visit);
  void Compare(const Visit& earlier, const Visit& visit);

  Findings& findings_;
  // When the first is full it replaces the second.
  std::array<Generation, 2> generations_;
};

}  // namespace osc::debug
