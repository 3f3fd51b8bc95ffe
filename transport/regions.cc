#include "transport/regions.h"

#include <algorithm>
#include <iterator>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/str_format.h"
#include "transport/error.h"

namespace osc::transport {
namespace {

// A walk cannot be stopped, so a long one goes in steps and ends soon after the first gap.
constexpr uint64_t kStep = 1 << 16;
constexpr size_t kSpareSlots = 64;

}  // namespace

absl::Status Regions::Attach(uint64_t address, uint64_t size) {
  const auto found = slots_.find(address);
  if (found == slots_.end() || found->second.attached || size > found->second.end - address) {
    return AddSlot(address, size);
  }
  found->second.end = address + size;
  found->second.attached = true;
  --vacant_;
  return absl::OkStatus();
}

[[gnu::noinline]] absl::Status Regions::AddSlot(uint64_t address, uint64_t size) {
  auto next = order_.lower_bound(address);
  if (next != order_.begin() && std::prev(next)->second->end > address) --next;
  while (next != order_.end() && (next->first <= address || next->first - address < size)) {
    if (next->second->attached) {
      return Error(ErrorClass::kRmaAttach,
                   absl::StrFormat("%d bytes at %#x overlap the %d bytes attached at %#x", size,
                                   address, next->second->end - next->first, next->first));
    }
    next = DropVacant(next);
  }
  const auto slot = slots_.try_emplace(address, Slot{address + size}).first;
  absl::Cleanup undo = [&] { slots_.erase(slot); };
  order_.emplace_hint(next, address, &slot->second);
  std::move(undo).Cancel();
  return absl::OkStatus();
}

absl::Status Regions::Detach(uint64_t address) {
  const auto found = slots_.find(address);
  if (found == slots_.end() || !found->second.attached) [[unlikely]] {
    return Error(ErrorClass::kRmaAttach, absl::StrFormat("nothing is attached at %#x", address));
  }
  last_covered_ = {};
  found->second.attached = false;
  found->second.exposed.clear();
  if (++vacant_ > kSpareSlots + slots_.size() / 2) DropAllVacant();
  return absl::OkStatus();
}

Regions::Order::iterator Regions::DropVacant(Order::iterator slot) {
  --vacant_;
  slots_.erase(slot->first);
  return order_.erase(slot);
}

[[gnu::noinline]] void Regions::DropAllVacant() {
  for (auto slot = order_.begin(); slot != order_.end();) {
    slot = slot->second->attached ? std::next(slot) : DropVacant(slot);
  }
}

Regions::Exposure Regions::Expose(Transport& transport, uint64_t begin, uint64_t size) {
  auto holder = order_.upper_bound(begin);
  if (holder == order_.begin()) return {};
  const auto [address, slot] = *--holder;
  if (!slot->attached || begin >= slot->end || size > slot->end - begin) return {};
  for (const auto& [through, region] : slot->exposed) {
    if (through == &transport) return {address, region};
  }
  // The stream still reaches memory that cannot be exposed.
  const std::shared_ptr<LocalRegion> region =
      transport.Expose({Displace<std::byte>(nullptr, address), slot->end - address})
          .value_or(nullptr);
  if (region != nullptr) slot->exposed.emplace_back(&transport, region);
  return {address, region};
}

bool Regions::CoverRun(uint64_t address, uint64_t size) const {
  const uint64_t end = address + size;
  auto next = order_.upper_bound(address);
  if (end < address || next == order_.begin()) return false;
  for (--next; next != order_.end() && next->first <= address && next->second->attached; ++next) {
    if (end <= next->second->end) return true;
    address = std::max(address, next->second->end);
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
