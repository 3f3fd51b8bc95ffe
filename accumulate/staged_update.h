// An update in the NIC's atomic domain, where the origin does all the work: it takes the stripes
// with the NIC's compare-and-swap, gets the cells, reduces, puts them back and lets go.
#pragma once

#include <cstddef>

#include "absl/status/status.h"
#include "accumulate/accumulator.h"
#include "transport/port.h"

namespace osc::accumulate {

// Queues the update on the rank's route, under the engine's lock. It has read `source` and the
// value to compare when it returns. The stripes lie at `stripes_offset` in the control block.
absl::Status StageUpdate(transport::Port& port, int rank, size_t stripes_offset,
                         const Update& update, const transport::Access& target,
                         const transport::Source* source, const transport::Destination* result);

}  // namespace osc::accumulate
