// Race-free programs that mix every mode, operation and layout.
//
//   const Case program = RandomProgram(/*seed=*/7);  // Named "random/7-seed".
#pragma once

#include <cstdint>

#include "conformance/case.pb.h"

namespace osc::conformance {

Case RandomProgram(uint64_t seed);

}  // namespace osc::conformance
