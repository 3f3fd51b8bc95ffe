// Pages that peers can map, carved from chunks of one file. Freed pages are reused, so making a
// window seldom needs a system call, here or at the peers that keep the chunk mapped.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <utility>

#include "absl/container/btree_map.h"
#include "absl/container/btree_set.h"
#include "absl/status/statusor.h"
#include "transport/descriptor.h"
#include "transport/shm/memfd.h"

namespace osc::transport::shm {

// How a peer finds bytes of the heap.
struct HeapLocation {
  uint64_t chunk_offset;
  uint64_t chunk_size;
  uint64_t within;
};

class Heap {
 public:
  explicit Heap(Descriptor file) : file_(std::move(file)) {}

  absl::StatusOr<std::span<std::byte>> Allocate(size_t size);
  // Takes what Allocate returned.
  void Free(std::span<std::byte> pages);

  // In the child of a fork: keeps Free from taking pages away from the parent.
  void LeaveToParent() { file_ = {}; }

  // Nothing unless all of `memory` lies in one chunk.
  std::optional<HeapLocation> Locate(std::span<std::byte> memory);

 private:
  struct Chunk {
    uint64_t offset;
    Mapping mapping;
    size_t used = 0;
  };

  absl::Status AddChunk(size_t size);
  Chunk* ChunkOf(std::byte* address);
  void AddGap(std::byte* start, size_t size);
  size_t RemoveGap(std::byte* start);

  Descriptor file_;
  // Offsets are never reused, so a peer's old mapping cannot show new memory.
  uint64_t next_offset_ = 0;
  size_t idle_bytes_ = 0;
  // Sizes of chunks: the last that was released, and the largest that was then needed again.
  size_t last_released_ = 0;
  size_t recurring_ = 0;
  absl::btree_map<std::byte*, Chunk> chunks_;
  absl::btree_map<std::byte*, size_t> gaps_;
  absl::btree_set<std::pair<size_t, std::byte*>> gaps_by_size_;
};

}  // namespace osc::transport::shm
