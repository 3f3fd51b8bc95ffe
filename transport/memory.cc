#include "transport/memory.h"

#include <hwloc.h>
#include <unistd.h>

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "transport/error.h"

namespace osc::transport {
namespace {

// More than any machine has, and small enough that rounding it up cannot overflow.
constexpr size_t kMaxSize = size_t{1} << 56;

// Null on a machine with one NUMA node, which spares most processes the topology's start-up time.
hwloc_topology_t NumaTopology() {
  static hwloc_topology* const topology = []() -> hwloc_topology_t {
    hwloc_topology_t loaded = nullptr;
    if (access("/sys/devices/system/node/node1", F_OK) != 0 || hwloc_topology_init(&loaded) != 0) {
      return nullptr;
    }
    return hwloc_topology_load(loaded) == 0 ? loaded : nullptr;
  }();
  return topology;
}

}  // namespace

size_t PageSize() {
  static const auto size = static_cast<size_t>(sysconf(_SC_PAGESIZE));
  return size;
}

absl::StatusOr<Memory> Memory::Allocate(Directory& directory, TransportSet preferred, size_t size,
                                        size_t alignment) {
  Memory memory;
  if (size == 0) return memory;
  const auto no_memory = [&] {
    return Error(ErrorClass::kNoMem, absl::StrCat("cannot allocate ", size, " bytes"));
  };
  if (size > kMaxSize || alignment > kMaxSize) return no_memory();
  alignment = std::max(alignment, PageSize());
  size_t padded = size + alignment - PageSize();
  for (const TransportSet set : {preferred, ~preferred}) {
    for (size_t index = 0; index < directory.size() && memory.region_ == nullptr; ++index) {
      Transport* const transport = directory.transports()[index];
      if (transport == nullptr || (set >> index & 1) == 0) continue;
      OSC_ASSIGN_OR_RETURN(memory.region_, transport->Allocate(padded));
      if (memory.region_ != nullptr) memory.provider_ = TransportSet{1} << index;
    }
  }
  void* start = nullptr;
  if (memory.region_ != nullptr) {
    start = memory.region_->data();
    std::align(alignment, size, start, padded);
  } else {
    if (posix_memalign(&start, alignment, size) != 0) return no_memory();
    memory.heap_.reset(start);
  }
  memory.bytes_ = {static_cast<std::byte*>(start), size};
  return memory;
}

void Memory::ExposeAsOrigin(Directory& directory) {
  for (size_t index = 0; index < directory.size(); ++index) {
    Transport* const transport = directory.transports()[index];
    if (transport == nullptr || ((directory.allowed() & ~provider_) >> index & 1) == 0) continue;
    // Memory that is not exposed is only slower to transfer.
    if (auto region = transport->Expose(bytes_).value_or(nullptr)) {
      exposed_.push_back(std::move(region));
    }
  }
}

void PlaceNearThisThread(std::span<std::byte> memory) {
  hwloc_topology* const topology = NumaTopology();
  void* start = memory.data();
  size_t size = memory.size();
  if (topology == nullptr || std::align(PageSize(), PageSize(), start, size) == nullptr) return;
  size -= size % PageSize();
  // Only pages that this process has touched can move.
  for (size_t at = 0; at < size; at += PageSize()) static_cast<volatile char*>(start)[at] = 0;
  const std::unique_ptr<hwloc_bitmap_s, decltype(&hwloc_bitmap_free)> cpus(hwloc_bitmap_alloc(),
                                                                           &hwloc_bitmap_free);
  if (hwloc_get_cpubind(topology, cpus.get(), HWLOC_CPUBIND_THREAD) != 0) return;
  hwloc_set_area_membind(topology, start, size, cpus.get(), HWLOC_MEMBIND_BIND,
                         HWLOC_MEMBIND_MIGRATE);
}

}  // namespace osc::transport
