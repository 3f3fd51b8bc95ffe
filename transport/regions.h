// The memory attached to a dynamic window, by address.
#pragma once

#include <cstdint>
#include <memory>

#include "absl/container/btree_map.h"
#include "absl/container/flat_hash_map.h"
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
  struct Access {
    bool operator==(const Access&) const = default;
    uint64_t address = 0;
    uint64_t shape = 0;
    uint64_t count = 0;
    int64_t extent = 0;
  };

  bool CoverRun(uint64_t address, uint64_t size) const;

  absl::btree_map<uint64_t, uint64_t> end_of_;
  absl::flat_hash_map<uint64_t, absl::flat_hash_map<Transport*, std::shared_ptr<LocalRegion>>>
      exposed_;
  // Spares each piece of a long transfer the walk over all its runs.
  Access last_covered_;
};

}  // namespace osc::transport
