// Reaching a neighbour's memory: mapped if it came from the neighbour's heap, else through the
// kernel where that is allowed.
#pragma once

#include <cstdint>
#include <deque>
#include <memory>
#include <optional>
#include <span>
#include <string>

#include "absl/container/flat_hash_map.h"
#include "absl/status/statusor.h"
#include "transport/cpu.h"
#include "transport/shm/heap.h"
#include "transport/shm/memfd.h"
#include "transport/transport.h"

namespace osc::transport::shm {

// With `owned`, the memory goes back to the heap with the region.
std::unique_ptr<LocalRegion> MakeLocalRegion(Heap& heap, std::span<std::byte> memory, bool owned);

class PeerMemory {
 public:
  // The peer keeps its `id` at `id_address`, which proves that a process id is the peer's. Zero
  // there rules out the kernel path.
  PeerMemory(const FileName& heap, PeerId id, uint64_t id_address)
      : heap_(heap), id_(id), id_address_(id_address) {}

  absl::StatusOr<std::unique_ptr<RemoteRegion>> Attach(const std::string& key);

 private:
  absl::StatusOr<std::shared_ptr<Mapping>> MapChunk(const HeapLocation& location);

  const FileName heap_;
  const PeerId id_;
  const uint64_t id_address_;
  std::optional<bool> kernel_allows_;
  // When the process id was last shown to be the peer's.
  Clock::time_point proved_;
  absl::flat_hash_map<uint64_t, std::weak_ptr<Mapping>> chunks_;
  // Keeps the last few mapped for the next window.
  std::deque<std::shared_ptr<Mapping>> recent_;
};

}  // namespace osc::transport::shm
