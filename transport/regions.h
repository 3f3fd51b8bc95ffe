// The memory attached to a dynamic window, by address.
#pragma once

#include <cstdint>

#include "absl/container/btree_map.h"
#include "absl/status/status.h"
#include "transport/layout/pattern.h"

namespace osc::transport {

class Regions {
 public:
  absl::Status Attach(uint64_t address, uint64_t size);
  absl::Status Detach(uint64_t address);

  // Whether all the pattern's data, based at `address`, is attached. Its gaps need not be.
  bool Cover(uint64_t address, const Pattern& pattern);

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
  // Spares each piece of a long transfer the walk over all its runs.
  Access last_covered_;
};

}  // namespace osc::transport
