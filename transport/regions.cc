#include "transport/regions.h"

#include <algorithm>
#include <iterator>

#include "absl/strings/str_format.h"
#include "transport/error.h"

namespace osc::transport {
namespace {

// A walk cannot be stopped, so a long one goes in steps and ends soon after the first gap.
constexpr uint64_t kStep = 1 << 16;

}  // namespace

absl::Status Regions::Attach(uint64_t address, uint64_t size) {
  const auto next = end_of_.lower_bound(address);
  auto clash = end_of_.end();
  if (next != end_of_.end() && (next->first == address || next->first - address < size)) {
    clash = next;
  } else if (next != end_of_.begin() && std::prev(next)->second > address) {
    clash = std::prev(next);
  }
  if (clash != end_of_.end()) {
    return Error(ErrorClass::kRmaAttach,
                 absl::StrFormat("%d bytes at %#x overlap the %d bytes attached at %#x", size,
                                 address, clash->second - clash->first, clash->first));
  }
  end_of_.emplace_hint(next, address, address + size);
  return absl::OkStatus();
}

absl::Status Regions::Detach(uint64_t address) {
  last_covered_ = {};
  if (!exposed_.empty()) exposed_.erase(address);
  if (end_of_.erase(address) != 0) return absl::OkStatus();
  return Error(ErrorClass::kRmaAttach, absl::StrFormat("nothing is attached at %#x", address));
}

Regions::Exposure Regions::Expose(Transport& transport, uint64_t begin, uint64_t size) {
  auto holder = end_of_.upper_bound(begin);
  if (holder == end_of_.begin()) return {};
  const auto [address, end] = *--holder;
  if (begin >= end || size > end - begin) return {};
  std::shared_ptr<LocalRegion>& region = exposed_[address][&transport];
  if (region == nullptr) {
    // The stream still reaches memory that cannot be exposed.
    region =
        transport.Expose({Displace<std::byte>(nullptr, address), end - address}).value_or(nullptr);
  }
  return {address, region};
}

bool Regions::CoverRun(uint64_t address, uint64_t size) const {
  const uint64_t end = address + size;
  auto region = end_of_.upper_bound(address);
  if (end < address || region == end_of_.begin()) return false;
  for (--region; region != end_of_.end() && region->first <= address; ++region) {
    if (end <= region->second) return true;
    address = std::max(address, region->second);
  }
  return false;
}

bool Regions::Cover(uint64_t address, const Pattern& pattern) {
  const auto begin = static_cast<uint64_t>(pattern.begin);
  if (CoverRun(address + begin, static_cast<uint64_t>(pattern.end) - begin)) return true;
  if (pattern.contiguous()) return false;
  const Access access = {address, pattern.shape->id(), pattern.count, pattern.shape->extent()};
  if (access == last_covered_) return true;
  bool covered = true;
  for (uint64_t position = 0; covered && position < pattern.size; position += kStep) {
    ForEachSweep(pattern, position, std::min(kStep, pattern.size - position),
                 [&](const Sweep& sweep) {
                   for (uint64_t i = 0; covered && i < sweep.count; ++i) {
                     covered = CoverRun(address + sweep.OffsetOf(i), sweep.length);
                   }
                 });
  }
  if (covered) last_covered_ = access;
  return covered;
}

}  // namespace osc::transport
