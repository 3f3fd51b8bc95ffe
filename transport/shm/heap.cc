#include "transport/shm/heap.h"

#include <unistd.h>

#include <algorithm>
#include <iterator>

#include "transport/error.h"

namespace osc::transport::shm {
namespace {

constexpr size_t kSmallestChunk = size_t{1} << 20;
// Chunks with nothing in use are kept up to this total.
constexpr size_t kMaxIdleBytes = size_t{32} << 20;
// A program that frees a large chunk and soon needs one like it again, as NWChem does hundreds of
// times, may keep one more of up to this size.
constexpr size_t kLargestRecurringChunk = size_t{256} << 20;

}  // namespace

absl::StatusOr<std::span<std::byte>> Heap::Allocate(size_t size) {
  static const auto page = static_cast<size_t>(sysconf(_SC_PAGESIZE));
  size = (std::max(size, size_t{1}) + page - 1) / page * page;
  auto best = gaps_by_size_.lower_bound({size, nullptr});
  // A small allocation in a large chunk would keep all of it from being released.
  if (best == gaps_by_size_.end() || best->first > std::max(2 * size, kSmallestChunk)) {
    OSC_RETURN_IF_ERROR(AddChunk(std::max(size, kSmallestChunk)));
    best = gaps_by_size_.lower_bound({size, nullptr});
  }
  std::byte* const start = best->second;
  AddGap(start + size, RemoveGap(start) - size);
  Chunk& chunk = *ChunkOf(start);
  if (chunk.used == 0) idle_bytes_ -= chunk.mapping.size();
  chunk.used += size;
  return std::span(start, size);
}

void Heap::Free(std::span<std::byte> pages) {
  Chunk& chunk = *ChunkOf(pages.data());
  std::byte* const chunk_start = chunk.mapping.data();
  std::byte* start = pages.data();
  std::byte* end = start + pages.size();
  if (end != chunk_start + chunk.mapping.size() && gaps_.contains(end)) end += RemoveGap(end);
  if (const auto next = gaps_.lower_bound(start); start != chunk_start && next != gaps_.begin()) {
    const auto [previous, size] = *std::prev(next);
    if (previous + size == start) start -= RemoveGap(previous);
  }
  chunk.used -= pages.size();
  if (chunk.used == 0 && idle_bytes_ + chunk.mapping.size() > kMaxIdleBytes + recurring_) {
    last_released_ = chunk.mapping.size();
    Unback(file_, chunk.offset, chunk.mapping.size());
    chunks_.erase(chunk_start);
    return;
  }
  if (chunk.used == 0) idle_bytes_ += chunk.mapping.size();
  AddGap(start, static_cast<size_t>(end - start));
}

std::optional<HeapLocation> Heap::Locate(std::span<std::byte> memory) {
  const Chunk* const chunk = ChunkOf(memory.data());
  if (chunk == nullptr) return std::nullopt;
  const auto within = static_cast<size_t>(memory.data() - chunk->mapping.data());
  if (memory.size() > chunk->mapping.size() - within) return std::nullopt;
  return HeapLocation{chunk->offset, chunk->mapping.size(), within};
}

absl::Status Heap::AddChunk(size_t size) {
  OSC_RETURN_IF_ERROR(Back(file_, next_offset_, size));
  absl::StatusOr<Mapping> mapping = Mapping::Of(file_, next_offset_, size);
  if (!mapping.ok()) {
    Unback(file_, next_offset_, size);
    return mapping.status();
  }
  std::byte* const start = mapping->data();
  chunks_.emplace(start, Chunk{next_offset_, *std::move(mapping)});
  next_offset_ += size;
  if (size <= last_released_ && last_released_ <= std::min(2 * size, kLargestRecurringChunk)) {
    recurring_ = std::max(recurring_, last_released_);
  }
  idle_bytes_ += size;
  AddGap(start, size);
  return absl::OkStatus();
}

Heap::Chunk* Heap::ChunkOf(std::byte* address) {
  const auto next = chunks_.upper_bound(address);
  if (next == chunks_.begin()) return nullptr;
  Chunk& chunk = std::prev(next)->second;
  return std::less()(address, chunk.mapping.data() + chunk.mapping.size()) ? &chunk : nullptr;
}

void Heap::AddGap(std::byte* start, size_t size) {
  if (size == 0) return;
  gaps_.emplace(start, size);
  gaps_by_size_.emplace(size, start);
}

size_t Heap::RemoveGap(std::byte* start) {
  const size_t size = gaps_.extract(start).mapped();
  gaps_by_size_.erase({size, start});
  return size;
}

}  // namespace osc::transport::shm
