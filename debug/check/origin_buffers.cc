#include "debug/check/origin_buffers.h"

#include <algorithm>
#include <array>

#include "absl/hash/hash.h"
#include "absl/strings/str_format.h"
#include "absl/strings/string_view.h"

namespace osc::debug {
namespace {

using transport::Displace;
using transport::Pattern;

// The oldest go unwatched beyond this.
constexpr size_t kMaxEntries = 4096;

size_t Digest(const std::byte* base, const Pattern& pattern) {
  const auto mix = [](size_t digest, const std::byte* bytes, uint64_t size) {
    return absl::HashOf(digest, absl::string_view(reinterpret_cast<const char*>(bytes), size));
  };
  if (pattern.contiguous()) return mix(0, Displace(base, pattern.begin), pattern.size);
  size_t digest = 0;
  std::array<std::byte, transport::kPieceSize> piece;
  for (uint64_t position = 0; position < pattern.size; position += piece.size()) {
    const uint64_t size = std::min<uint64_t>(piece.size(), pattern.size - position);
    Pack(pattern, base, position, {piece.data(), size});
    digest = mix(digest, piece.data(), size);
  }
  return digest;
}

Span AddressesOf(const void* base, const Pattern& pattern) {
  return BoundsOf({reinterpret_cast<uintptr_t>(base), pattern, pattern.size});
}

}  // namespace

void OriginBuffers::Watch(const Operation& operation) {
  const transport::Source& source = *operation.source;
  if (const transport::Destination* const result = operation.result) {
    // The operation itself may change it.
    const Span from = AddressesOf(source.base, source.pattern);
    const Span into = AddressesOf(result->base, result->pattern);
    if (from.begin < into.end && into.begin < from.end) return;
  }
  if (entries_.size() == kMaxEntries) entries_.pop_front();
  entries_.push_back({operation.id, std::this_thread::get_id(), operation.name, source.base,
                      std::make_unique<transport::KeptPattern>(source.pattern),
                      BoundsOf(operation.access), Digest(source.base, source.pattern)});
}

void OriginBuffers::Forget(const void* base) {
  const auto found = std::find_if(entries_.rbegin(), entries_.rend(),
                                  [&](const Entry& entry) { return entry.base == base; });
  if (found != entries_.rend()) entries_.erase(std::next(found).base());
}

void OriginBuffers::NoteNotification(const Stamp& stamp) {
  for (auto entry = entries_.rbegin(); entry != entries_.rend() && !entry->notified; ++entry) {
    entry->notified = stamp;
  }
}

void OriginBuffers::Check(const Selection& selection, const char* call, int target,
                          Findings& findings) {
  if (entries_.empty()) return;
  const std::shared_ptr<const Times> now = Now();
  std::erase_if(entries_, [&](const Entry& entry) {
    if (!selection.Has(entry.id, entry.thread)) return false;
    const Pattern& pattern = entry.pattern->get();
    if ((entry.notified && Knows(*now, *entry.notified)) ||
        Digest(entry.base, pattern) == entry.digest) {
      return true;
    }
    findings.Report("changed buffer", absl::StrFormat("%s %d", entry.call, target), [&] {
      const Span here = AddressesOf(entry.base, pattern);
      return absl::StrFormat(
          "the origin buffer [%#x, %#x) of %s to bytes [%d, %d) of rank %d changed before %s "
          "completed it",
          here.begin, here.end, entry.call, entry.at_target.begin, entry.at_target.end, target,
          call);
    });
    return true;
  });
}

}  // namespace osc::debug
