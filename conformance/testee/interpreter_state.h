// What the interpreter keeps of open windows and transfers.
#pragma once

#include <cstdint>
#include <cstdlib>
#include <list>
#include <memory>
#include <string>
#include <vector>

#include "conformance/model/elements.h"
#include "conformance/testee/backend.h"

namespace osc::conformance {

struct OpenWindow {
  const WindowPlan* plan = nullptr;
  std::unique_ptr<BackendWindow> calls;
  std::unique_ptr<char, decltype(&std::free)> own_memory = {nullptr, &std::free};
  Segment memory;
  // By rank, for a dynamic window.
  std::vector<int64_t> addresses;

  int64_t size() const { return SizeOf(plan->type); }
  bool dynamic() const { return plan->flavour == Flavour::DYNAMIC; }
  bool counts_bytes() const { return dynamic() || plan->description->byte_displacements(); }
};

// A transfer whose buffers the library may still use.
struct Pending {
  const Action* action = nullptr;
  std::string origin = {};
  std::string compare = {};
  std::string result = {};
  std::unique_ptr<BackendRequest> request = {};
};

// One thread's transfers.
struct Lane {
  std::list<Pending> pending;
  std::list<Pending> requests;
};

}  // namespace osc::conformance
