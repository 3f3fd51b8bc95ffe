// The memory attached to a dynamic window, by address.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <utility>
#include <vector>

#include "absl/container/btree_map.h"
#include "absl/container/node_hash_map.h"
#include "absl/status/status.h"
#include "transport/layout/pattern.h"
#include "transport/transport.h"

namespace osc::transport {

class Regions {
 public:
  absl::Status Attach(uint64_t address, uint64_t size);
  absl::Status Detach(uint64_t address);

  // Whether all the pattern's data, based at `address`, is attached. Its gaps need not be.
  bool Cover(uint64_t address, const Pattern& pattern);

  struct Exposure {
    uint64_t address = 0;
    std::shared_ptr<LocalRegion> region;
  };
  // The one attached region that holds the bytes, exposed on first use; else a null region.
  Exposure Expose(Transport& transport, uint64_t begin, uint64_t size);

 private:
  // A detached region's slot stays for a while, since allocators hand out the same addresses again
  // and changing the tree costs ten times a look-up. No two slots overlap.
  struct Slot {
    uint64_t end = 0;
    bool attached = true;
    std::vector<std::pair<const Transport*, std::shared_ptr<LocalRegion>>> exposed = {};
  };
  struct Access {
    bool operator==(const Access&) const = default;
    uint64_t address = 0;
    uint64_t shape = 0;
    uint64_t count = 0;
    int64_t extent = 0;
  };
  using Order = absl::btree_map<uint64_t, Slot*>;

  absl::Status AddSlot(uint64_t address, uint64_t size);
  Order::iterator DropVacant(Order::iterator slot);
  void DropAllVacant();
  bool CoverRun(uint64_t address, uint64_t size) const;

  absl::node_hash_map<uint64_t, Slot> slots_;
  Order order_;
  size_t vacant_ = 0;
  // Spares each piece of a long transfer the walk over all its runs.
  Access last_covered_;
};

}  // namespace osc::transport
