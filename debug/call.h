// What the facade tells the tools about the call that a thread is in.
//
//   const Call call = {.verb = Verb::kLock, .name = "Lock", .target = 3};
//   const Scope scope(call, &window_tools);  // a wait that lasts now knows what it is part of
#pragma once

#include <climits>
#include <cstdint>
#include <optional>
#include <span>
#include <utility>

#include "accumulate/element.h"
#include "sync/modes.h"
#include "transport/cpu.h"
#include "transport/route.h"

namespace osc::debug {

class WindowTools;

enum class Verb : uint8_t {
  kCollective,  // On a group.
  kMake,
  kOperation,
  kRequest,
  kFence,
  kPost,
  kStart,
  kComplete,
  kWait,
  kLock,
  kUnlock,
  kLockAll,
  kUnlockAll,
  kFlush,
  kFlushLocal,
  kFlushThread,
  kSync,
  kNotify,
  kCounter,
  kCell,
  kFree,
};

inline constexpr int kEveryRank = INT_MIN;

struct Call {
  bool Covers(int rank) const { return target == kEveryRank || target == rank; }

  Verb verb;
  const char* name;
  int target = kEveryRank;
  Assertions assertions = 0;
  LockType lock = LockType::kShared;
  // Cleared by a test that finds nothing.
  bool reached = true;
  std::span<const int> ranks = {};
  // A counter and the count awaited, a cell's offset and size, or a request's operation.
  uint64_t item = 0;
  uint64_t amount = 0;
};

// A checked operation that moves data. It writes to the target if it has a source.
struct Operation {
  const char* name;
  int target;
  const transport::Access& access;
  const transport::Source* source;
  const transport::Destination* result;
  // Set for accumulates.
  std::optional<ElementType> element;
  // The checker's name for it, if it wants to hear of the request's completion.
  uint64_t id = 0;
};

class Scope {
 public:
  Scope(const Call& current_call, WindowTools* tools)
      : call(current_call), window(tools), outer_(std::exchange(current_, this)) {}
  Scope(const Scope&) = delete;
  Scope& operator=(const Scope&) = delete;
  ~Scope() { current_ = outer_; }

  static Scope* current() { return current_; }

  const Call& call;
  // Null in a call on a group.
  WindowTools* const window;
  // For the hang report.
  transport::Clock::time_point stalled_since = {};
  enum class Stage : uint8_t { kPatient, kAsking, kReported } stage = Stage::kPatient;

 private:
  // This model costs no function call in a shared library.
  [[gnu::tls_model("initial-exec")]] static inline constinit thread_local Scope* current_ = nullptr;
  Scope* const outer_;
};

}  // namespace osc::debug
