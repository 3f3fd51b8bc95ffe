// Plants one fault in a backend, to show that the suite can fail.
//
//   std::unique_ptr<Backend> faulty = PlantFault("early-flush", backend);  // Null if unknown.
#pragma once

#include <memory>
#include <string_view>

#include "conformance/testee/backend.h"

namespace osc::conformance {

std::unique_ptr<Backend> PlantFault(std::string_view name, Backend& sound);

}  // namespace osc::conformance
