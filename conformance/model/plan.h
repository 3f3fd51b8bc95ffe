// A case unfolded into single calls by single ranks, with no blocks or expressions left.
//
//   absl::StatusOr<Plan> plan = Unfold(test_case);
//   for (const Action& action : plan->actions) if (action.rank == mine) Perform(action);
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "conformance/case.pb.h"
#include "conformance/model/elements.h"

namespace osc::conformance {

inline constexpr int kProcNull = -1000;
inline constexpr int kMainThread = -1;
inline constexpr int64_t kMaxRanks = 256;
inline constexpr int64_t kMaxThreads = 64;
inline constexpr int64_t kMaxActions = 2'000'000;

struct WindowPlan {
  const Window* description = nullptr;
  Flavour::Enum flavour = Flavour::ALLOCATE;
  Type type = INT64;
  // By rank.
  std::vector<int64_t> sizes;
  std::vector<Data> initial;
};

// Whether it is a shared window whose ranks' memory must be in order, with no gaps.
bool IsContiguous(const WindowPlan& window);

struct Action {
  // The place in Plan::actions.
  size_t index = 0;
  // A THREADS action marks the point at which the threads before it run and are joined.
  Call call = BARRIER;
  // Supplies the expected errors. For the calls that an EPOCH adds, a blank one.
  const Step* step = nullptr;
  int line = 0;
  int rank = 0;
  int thread = kMainThread;
  bool racing = false;

  size_t window = 0;
  int64_t instance = 0;
  int target = 0;
  int64_t offset = 0;
  int64_t count = 0;
  int64_t origin_count = 0;
  Operator op = REPLACE;
  Arrangement origin_layout = CONTIGUOUS;
  Arrangement target_layout = CONTIGUOUS;
  Data data;
  int64_t compare = 0;
  std::optional<int> counter;
  std::vector<int64_t> expect;

  std::vector<int> peers;
  std::vector<Assertion> assertions;
  bool exclusive = false;

  std::pair<size_t, int64_t> window_key() const { return {window, instance}; }
  // Whether the case requires it to fail.
  bool refused() const;
  // Whether the testee reports bytes for it.
  bool observes() const;
  // What a result buffer holds before anything is fetched into it.
  Data background() const { return {.seed = ~data.seed}; }
  // Such as "rank 1, GET from rank 0 (line 12)".
  std::string Describe() const;
};

// Refers to its case, which must outlive it.
struct Plan {
  int ranks = 0;
  std::vector<WindowPlan> windows;
  std::vector<Action> actions;

  bool Has(Call call) const;
};

inline bool IsTransfer(Call call) { return call <= RGET_ACCUMULATE; }
inline bool IsSynchronization(Call call) { return call >= FENCE && call <= RESET_COUNTER; }
inline bool UsesCounter(Call call) { return call >= WAIT_COUNTER && call <= RESET_COUNTER; }
inline bool HasRequest(Call call) { return call >= RPUT && call <= RGET_ACCUMULATE; }
// The same transfer without a request.
inline Call Plain(Call call) {
  return HasRequest(call) ? static_cast<Call>(call - RPUT + PUT) : call;
}
inline bool Fetches(Call call) {
  return IsTransfer(call) && Plain(call) != PUT && Plain(call) != ACCUMULATE;
}

// An error's message starts with a line number and a colon, as from MistakeAt.
absl::StatusOr<Plan> Unfold(const Case& test_case);

absl::Status MistakeAt(int line, const std::string& cause);

}  // namespace osc::conformance
