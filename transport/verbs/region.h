// Direct access to memory: exposing this process's, and reading, writing and updating a peer's.
#pragma once

#include <functional>
#include <memory>
#include <span>
#include <string>

#include "absl/status/statusor.h"
#include "transport/transport.h"
#include "transport/verbs/connection.h"
#include "transport/verbs/station.h"

namespace osc::transport::verbs {

// Registers the memory, unless it lies within a range that is exposed already.
absl::StatusOr<std::unique_ptr<LocalRegion>> ExposeRegion(Station& station,
                                                          std::span<std::byte> memory);

// `connect` gives the connection, and is not called before the first transfer.
absl::StatusOr<std::unique_ptr<RemoteRegion>> AttachRegion(std::function<Connection&()> connect,
                                                           const std::string& key);

}  // namespace osc::transport::verbs
