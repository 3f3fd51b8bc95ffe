// Memory for windows: from a transport that lets peers map it, else from the heap.
#pragma once

#include <cstddef>
#include <cstdlib>
#include <memory>
#include <span>
#include <vector>

#include "absl/status/statusor.h"
#include "transport/directory.h"
#include "transport/transport.h"

namespace osc::transport {

// Made and destroyed under the engine's lock. Its contents start out arbitrary.
class Memory {
 public:
  // At least page-aligned. Transports in `preferred` are asked first.
  static absl::StatusOr<Memory> Allocate(Directory& directory, TransportSet preferred, size_t size,
                                         size_t alignment);

  std::byte* data() const { return bytes_.data(); }
  std::span<std::byte> bytes() const { return bytes_; }
  // The transport that it came from, if any.
  TransportSet provider() const { return provider_; }

  // Lets the transports prepare it as a source and destination of transfers, where they can.
  void ExposeAsOrigin(Directory& directory);

 private:
  struct Free {
    void operator()(void* memory) const { std::free(memory); }
  };

  std::unique_ptr<LocalRegion> region_;
  std::unique_ptr<void, Free> heap_;
  std::span<std::byte> bytes_;
  TransportSet provider_ = 0;
  std::vector<std::unique_ptr<LocalRegion>> exposed_;
};

// Moves the whole pages of `memory` to the NUMA nodes of the CPUs that this thread may run on.
void PlaceNearThisThread(std::span<std::byte> memory);

size_t PageSize();

inline size_t RoundUp(size_t value, size_t unit) { return (value + unit - 1) / unit * unit; }

}  // namespace osc::transport
