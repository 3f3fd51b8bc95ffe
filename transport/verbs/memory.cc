#include "transport/verbs/memory.h"

#include <sys/mman.h>

#include <iterator>
#include <utility>

#include "transport/error.h"

namespace osc::transport::verbs {

void Slab::Unmap::operator()(std::byte* pages) const { munmap(pages, size); }

absl::StatusOr<Slab> Slab::Create(const Adapter& adapter, size_t size) {
  void* const pages =
      mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (pages == MAP_FAILED) return SystemError("mmap");
  // Before Linux 5.12, a fork would leave the adapter writing to the child's copy.
  madvise(pages, size, MADV_DONTFORK);
  Slab slab;
  slab.pages_ = {static_cast<std::byte*>(pages), Unmap{size}};
  OSC_ASSIGN_OR_RETURN(slab.region_, adapter.Register({slab.data(), size}, IBV_ACCESS_LOCAL_WRITE));
  return slab;
}

absl::Status BufferPool::Grow() {
  OSC_ASSIGN_OR_RETURN(Slab slab, Slab::Create(adapter_, buffer_size_ * buffers_per_slab_));
  for (size_t i = 0; i < buffers_per_slab_; ++i) {
    free_.push_back({slab.data() + i * buffer_size_, slab.key()});
  }
  slabs_.push_back(std::move(slab));
  return absl::OkStatus();
}

Buffer BufferPool::Take() {
  if (free_.empty() && can_grow_) can_grow_ = Grow().ok();
  if (free_.empty()) return {};
  const Buffer buffer = free_.back();
  free_.pop_back();
  return buffer;
}

void ExposedRanges::Add(Range& range) {
  range.outer = Find(range.begin, range.end);
  if (range.outer != nullptr) {
    range.outer->inner.insert(&range);
    return;
  }
  auto next = outermost_.lower_bound(range.begin);
  for (; next != outermost_.end() && next->second->end <= range.end;
       next = outermost_.erase(next)) {
    next->second->outer = &range;
    range.inner.insert(next->second);
  }
  outermost_.emplace_hint(next, range.begin, &range);
}

void ExposedRanges::Remove(Range& range) {
  if (range.outer != nullptr) {
    range.outer->inner.erase(&range);
  } else {
    outermost_.erase(range.begin);
  }
  for (Range* inner : std::exchange(range.inner, {})) Add(*inner);
}

ExposedRanges::Range* ExposedRanges::Find(uintptr_t begin, uintptr_t end) const {
  const auto after = outermost_.upper_bound(begin);
  if (after == outermost_.begin()) return nullptr;
  Range* const range = std::prev(after)->second;
  return end <= range->end ? range : nullptr;
}

}  // namespace osc::transport::verbs
