// A testee's main loop: runs the cases that the runner left in a directory.
#pragma once

#include <string>

#include "conformance/testee/backend.h"

namespace osc::conformance {

// Returns the process's exit status.
int Serve(Backend& backend, const std::string& directory);

// Call first: makes this process die with its launcher, and checks the arguments. Returns the
// directory.
std::string StartTestee(int argc, char** argv);

}  // namespace osc::conformance
