// The backend on osc's public API.
#pragma once

#include <functional>

#include "conformance/testee/backend.h"

namespace osc::conformance {

// Joins the job and returns what `use` does, or prints why it cannot and returns a failing status.
int WithOscBackend(const std::function<int(Backend&)>& use);

}  // namespace osc::conformance
