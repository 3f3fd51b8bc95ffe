// What a testee supplies: one library's one-sided calls, and nothing about cases.
//
//   int main(int argc, char** argv) {
//     MyBackend backend;
//     return Serve(backend, /*directory=*/argv[1]);
//   }
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "conformance/case.pb.h"
#include "conformance/model/datatype.h"
#include "conformance/model/plan.h"

namespace osc::conformance {

struct Outcome {
  ErrorClass error = SUCCESS;
  std::string message = {};

  bool ok() const { return error == SUCCESS; }
};

// Of a RESET_COUNTER that found `held`.
inline Outcome CheckReset(const Action& action, const Outcome& outcome, int64_t held) {
  if (!outcome.ok() || held == action.count) return outcome;
  return {ERR_OTHER, "the counter held " + std::to_string(held)};
}

struct Transfer {
  Call call = PUT;
  Type type = INT64;
  Operator op = REPLACE;
  int target = 0;
  // In the window's units; for a dynamic window, an address.
  int64_t displacement = 0;
  // Null if the call sends nothing.
  const char* origin = nullptr;
  const char* compare = nullptr;
  char* result = nullptr;
  // Of both the origin and the result.
  Datatype local;
  Datatype remote;
  std::optional<int> counter;
};

// Turns the job's ranks into a window's.
struct RankMap {
  int ranks;
  bool backwards;
  // The library's own name for kProcNull.
  int null;

  int operator()(int rank) const {
    return rank == kProcNull ? null : backwards ? ranks - 1 - rank : rank;
  }
};

class BackendRequest {
 public:
  virtual ~BackendRequest() = default;
  virtual Outcome Wait() = 0;
  virtual Outcome Test(bool& done) = 0;
};

struct Segment {
  char* base = nullptr;
  int64_t bytes = 0;
};

class BackendWindow {
 public:
  virtual ~BackendWindow() = default;

  // Sets `request` if the call has one.
  virtual Outcome Start(const Transfer& transfer, std::unique_ptr<BackendRequest>& request) = 0;
  // A call from FENCE to RESET_COUNTER. Only the tests may clear `done`.
  virtual Outcome Synchronize(const Action& action, bool& done) = 0;
  // Until the element that `cell` addresses here equals its `origin`.
  virtual Outcome WaitUntil(const Transfer& cell) = 0;
  virtual Outcome Attach(Segment segment) = 0;
  virtual Outcome Detach(char* base) = 0;
  virtual Outcome Query(int rank, Segment& segment) = 0;
  virtual Outcome Free() = 0;
};

class Backend {
 public:
  virtual ~Backend() = default;

  virtual int rank() const = 0;
  virtual Outcome Barrier() = 0;
  virtual Outcome AllGather(int64_t mine, std::vector<int64_t>& all) = 0;

  // `memory.base` is given for CREATE and DYNAMIC, and returned for the other flavours.
  virtual Outcome Create(const WindowPlan& plan, int unit, Segment& memory,
                         std::unique_ptr<BackendWindow>& window) = 0;

  // Carry the ordering of a MEET to a race checker.
  virtual std::string ExportOrder() { return ""; }
  virtual Outcome ImportOrder(const std::string& /*token*/) { return {}; }

  // Why this backend cannot express the case; empty if it can.
  virtual std::string Unsupported(const Plan& /*plan*/) const { return ""; }
};

}  // namespace osc::conformance
