#include "debug/check/shadow.h"

#include <algorithm>
#include <bit>
#include <tuple>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"

namespace osc::debug {
namespace {

constexpr size_t kHistoryLength = 4;
constexpr size_t kGenerationBytes = size_t{16} << 20;

// Whether the two may not overlap unless they are ordered.
bool Conflict(const Visit& a, const Visit& b) {
  if (!a.writes && !b.writes) return false;
  if (!a.element || !b.element) return true;
  // One origin's accumulates keep their order, whatever their types.
  if (a.origin == b.origin) return false;
  if (a.element != b.element) return true;
  const auto [low, high] = std::minmax(a.footprint.bounds().begin, b.footprint.bounds().begin);
  return (high - low) % SizeOf(*a.element) != 0;
}

bool WasSeenBy(const Visit& update, const Visit& later) {
  return update.issued && later.fetched_before && update.origin != later.origin &&
         Knows(*later.interval.start, *update.issued);
}

std::string Describe(const Span& span) {
  // A dynamic window's offsets are addresses.
  return span.begin >> 40 == 0 ? absl::StrFormat("[%d, %d)", span.begin, span.end)
                               : absl::StrFormat("[%#x, %#x)", span.begin, span.end);
}

std::string Who(const Visit& visit) {
  return absl::StrCat(visit.call, visit.element ? " of " + std::string(Name(*visit.element)) : "",
                      " by rank ", visit.origin);
}

std::string Describe(const Visit& visit) {
  return absl::StrCat(Who(visit), visit.footprint.layout().empty() ? " on" : " on some of",
                      " bytes ", Describe(visit.footprint.bounds()));
}

size_t BytesOf(const Visit& visit) {
  constexpr size_t kOverhead = 128;
  return kOverhead + sizeof visit + visit.footprint.weight() + HandCount() * sizeof(uint64_t);
}

}  // namespace

void Shadow::Add(Visit visit) {
  for (const Generation& generation : generations_) Search(generation, visit);

  if (generations_[0].bytes > kGenerationBytes)
    generations_[1] = std::exchange(generations_[0], {});
  Generation& current = generations_[0];
  const Span bounds = visit.footprint.bounds();
  const Key key = {std::min(static_cast<int>(std::bit_width(bounds.end - bounds.begin)), 63),
                   bounds.begin,
                   bounds.end,
                   visit.origin,
                   2 * (visit.element ? static_cast<int>(*visit.element) + 1 : 0) + visit.writes,
                   std::hash<std::string>()(visit.footprint.layout())};
  current.lengths |= uint64_t{1} << key.length_bits;
  History& history = current.histories[key];
  if (history.size() == kHistoryLength) {
    history.erase(history.begin());
  } else {
    current.bytes += BytesOf(visit);
  }
  visit.footprint.ForgetRuns();
  history.push_back(std::move(visit));
}

void Shadow::Search(const Generation& generation, const Visit& visit) {
  const Span bounds = visit.footprint.bounds();
  for (uint64_t lengths = generation.lengths; lengths != 0; lengths &= lengths - 1) {
    const int bits = std::countr_zero(lengths);
    const uint64_t earliest = bounds.begin - std::min(bounds.begin, uint64_t{1} << bits);
    for (auto entry = generation.histories.lower_bound({bits, earliest});
         entry != generation.histories.end() && entry->first.length_bits == bits &&
         entry->first.begin < bounds.end;
         ++entry) {
      const History& history = entry->second;
      if (entry->first.end <= bounds.begin || !Conflict(history.back(), visit)) continue;
      const auto unordered = std::ranges::find_if(history, [&](const Visit& earlier) {
        return !earlier.interval.OrderedWith(visit.interval) && !WasSeenBy(earlier, visit) &&
               !WasSeenBy(visit, earlier);
      });
      if (unordered != history.end()) Compare(*unordered, visit);
    }
  }
}

void Shadow::Compare(const Visit& earlier, const Visit& visit) {
  const std::optional<Span> shared = earlier.footprint.FirstOverlap(visit.footprint);
  earlier.footprint.ForgetRuns();
  if (!shared) return;
  // The report does not depend on which arrived first.
  const bool swap = std::tie(visit.origin, visit.call) < std::tie(earlier.origin, earlier.call);
  const Visit& a = swap ? visit : earlier;
  const Visit& b = swap ? earlier : visit;
  findings_.Report("race", Who(a) + Who(b), [&] {
    const char* const note = !a.element || !b.element ? ""
                             : a.element != b.element
                                 ? "; accumulates are atomic only within one type"
                                 : "; their elements are not aligned alike";
    return absl::StrCat(Describe(a), " and ", Describe(b), " meet in ", Describe(*shared),
                        ", and nothing orders them", note);
  });
}

}  // namespace osc::debug
