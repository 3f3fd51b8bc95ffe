// A transport as awkward as the contract allows, on top of a real one. It takes sends in part,
// delays and splits each peer's stream on its own, maps nothing, and holds direct transfers for
// a while, to run them last first. On shm it has atomics too, held in the same way.
#pragma once

#include <string>

namespace osc::conformance {

inline constexpr char kDelayingTransport[] = "delaying";

void RegisterDelayingTransport(const std::string& inner_name);

}  // namespace osc::conformance
