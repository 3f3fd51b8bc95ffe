// Tells the race checker of ordering that it cannot see, such as a message over a socket.
//
//   Send(socket, osc::ExportOrder());                        // after a flush
//   OSC_RETURN_IF_ERROR(osc::ImportOrder(Receive(socket)));  // on another rank, before an access
//
// All that was complete before the export then comes before all that follows the import. Without
// OSC_CHECK the token is empty, and neither call does anything.
#pragma once

#include <string>

#include "absl/status/status.h"
#include "debug/check/clock.h"

namespace osc {

inline std::string ExportOrder() { return debug::ExportClock(); }
inline absl::Status ImportOrder(const std::string& token) { return debug::ImportClock(token); }

}  // namespace osc
