#include "debug/check/review.h"

#include <algorithm>

#include "absl/strings/str_cat.h"

namespace osc::debug {
namespace {

using transport::Reader;
using transport::Writer;

enum class Part : uint8_t { kAccesses, kLock };
constexpr uint8_t kNoElement = UINT8_MAX;
constexpr size_t kLocksKept = 4;

// No stamp has time zero.
void AddStamp(Writer& writer, std::optional<Stamp> stamp) { writer.Add(stamp.value_or(Stamp())); }

std::optional<Stamp> TakeStamp(Reader& reader) {
  const auto stamp = reader.Take<Stamp>();
  return stamp.time == 0 ? std::nullopt : std::optional(stamp);
}

bool TakeFlag(Reader& reader) { return reader.Take<uint8_t>() != 0; }

}  // namespace

OpenAccess::OpenAccess(const Operation& operation, std::optional<Stamp> issued, bool fetched_before)
    : id(operation.id) {
  Writer writer;
  writer.AddText(operation.name)
      .Add(operation.source != nullptr)
      .Add(operation.element ? static_cast<uint8_t>(*operation.element) : kNoElement)
      .Add(fetched_before);
  AddStamp(writer, issued);
  Footprint::Write(writer, operation.access);
  description = writer.bytes();
}

void Review::AddAccesses(Writer& report, std::span<const OpenAccess> accesses,
                         std::optional<Stamp> end) {
  AddStamp(report.Add(Part::kAccesses).Add(accesses.size()), end);
  const Times* start = nullptr;
  for (const OpenAccess& access : accesses) {
    const bool moved_on = std::exchange(start, access.start.get()) != access.start.get();
    report.Add(moved_on);
    if (moved_on) AddTimes(report, *start);
    report.AddText(access.description);
  }
}

void Review::AddLock(Writer& report, const HeldLock& lock, const Stamp& end) {
  report.Add(Part::kLock).Add(lock.type == LockType::kExclusive).Add(lock.unchecked).Add(end);
  AddTimes(report, *lock.start);
}

bool Review::Take(int origin, Reader& report) {
  while (report.ok() && !report.rest().empty()) {
    if (report.Take<Part>() == Part::kLock) {
      TakeLock(origin, report);
    } else if (!TakeAccesses(origin, report)) {
      return false;
    }
  }
  return report.ok();
}

bool Review::TakeAccesses(int origin, Reader& report) {
  const auto count = report.Take<size_t>();
  const std::optional<Stamp> end = TakeStamp(report);
  std::shared_ptr<const Times> start;
  for (size_t i = 0; i < count; ++i) {
    if (TakeFlag(report)) start = std::make_shared<const Times>(TakeTimes(report));
    const std::string description = report.TakeText();
    Reader reader(description);
    Visit visit;
    visit.origin = origin;
    visit.call = reader.TakeText();
    visit.writes = TakeFlag(reader);
    const auto element = reader.Take<uint8_t>();
    if (element < kElementTypeCount) visit.element = static_cast<ElementType>(element);
    visit.fetched_before = TakeFlag(reader);
    visit.issued = TakeStamp(reader);
    visit.footprint = Footprint::Read(reader);
    visit.interval = {start, end.value_or(Stamp())};
    if (!reader.ok() || start == nullptr) return false;
    if (end) {
      shadow_.Add(std::move(visit));
    } else {
      exposed_.push_back(std::move(visit));
    }
  }
  return true;
}

void Review::EndExposure(const Stamp& end) {
  for (Visit& visit : std::exchange(exposed_, {})) {
    visit.interval.end = end;
    shadow_.Add(std::move(visit));
  }
}

// A lock taken with NOCHECK promises that no conflicting one is held or asked for meanwhile.
void Review::TakeLock(int origin, Reader& report) {
  const bool exclusive = TakeFlag(report);
  const bool unchecked = TakeFlag(report);
  const auto end = report.Take<Stamp>();
  const Interval interval = {std::make_shared<const Times>(TakeTimes(report)), end};
  const std::tuple key(origin, exclusive, unchecked);
  const auto describe = [](const std::tuple<int, bool, bool>& lock) {
    return absl::StrCat(std::get<1>(lock) ? "the exclusive" : "the shared", " lock of rank ",
                        std::get<0>(lock), std::get<2>(lock) ? " with NOCHECK" : "");
  };
  for (const auto& [other, intervals] : locks_) {
    if (std::get<0>(other) == origin || !(exclusive || std::get<1>(other)) ||
        !(unchecked || std::get<2>(other)) ||
        std::ranges::all_of(intervals,
                            [&](const Interval& each) { return each.OrderedWith(interval); })) {
      continue;
    }
    const std::string pair =
        absl::StrCat(describe(std::min(key, other)), " and ", describe(std::max(key, other)));
    findings_.Report("false assertion", pair,
                     [&] { return pair + " conflict, and nothing orders them"; });
  }
  std::vector<Interval>& kept = locks_[key];
  if (kept.size() == kLocksKept) kept.erase(kept.begin());
  kept.push_back(interval);
}

}  // namespace osc::debug
