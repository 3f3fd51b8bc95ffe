// Registered memory: the transport's own buffers, and the ranges that its caller has exposed.
#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <set>
#include <vector>

#include "absl/status/statusor.h"
#include "transport/verbs/adapter.h"

namespace osc::transport::verbs {

// One range's memory regions, an entry for each rail.
using Registration = std::vector<Handle<ibv_mr>>;

// Fresh pages, registered with one adapter for its own reads and writes.
class Slab {
 public:
  static absl::StatusOr<Slab> Create(const Adapter& adapter, size_t size);

  std::byte* data() const { return pages_.get(); }
  uint32_t key() const { return region_->lkey; }

 private:
  struct Unmap {
    void operator()(std::byte* pages) const;
    size_t size;
  };

  std::unique_ptr<std::byte, Unmap> pages_;
  Handle<ibv_mr> region_;
};

struct Buffer {
  std::byte* data = nullptr;
  uint32_t key = 0;
};

// Buffers of one size. It grows as far as the locked-memory limit allows, and never shrinks.
class BufferPool {
 public:
  BufferPool(const Adapter& adapter, size_t buffer_size, size_t buffers_per_slab)
      : adapter_(adapter), buffer_size_(buffer_size), buffers_per_slab_(buffers_per_slab) {}

  absl::Status Grow();

  // Its data is null if all buffers are in use and there can be no more.
  Buffer Take();
  void Return(const Buffer& buffer) { free_.push_back(buffer); }

 private:
  const Adapter& adapter_;
  const size_t buffer_size_;
  const size_t buffers_per_slab_;
  bool can_grow_ = true;
  std::vector<Slab> slabs_;
  std::vector<Buffer> free_;
};

// Finds the registration of an address. A range is listed only while its owner vouches for the
// memory, so no answer is stale, even if the registration also covers pages that have been freed.
class ExposedRanges {
 public:
  struct Range {
    uintptr_t begin = 0;
    uintptr_t end = 0;
    std::shared_ptr<const Registration> registration;
    // A range inside another is listed under that one.
    Range* outer = nullptr;
    std::set<Range*> inner;
  };

  void Add(Range& range);
  void Remove(Range& range);

  // A range that holds all of [begin, end), or null.
  Range* Find(uintptr_t begin, uintptr_t end) const;

 private:
  // By their beginnings. None holds another, so their ends are in the same order.
  std::map<uintptr_t, Range*> outermost_;
};

}  // namespace osc::transport::verbs
