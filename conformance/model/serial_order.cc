#include "conformance/model/serial_order.h"

#include <set>
#include <utility>

#include "conformance/model/elements.h"

namespace osc::conformance {
namespace {

constexpr size_t kMaxStates = 2'000'000;

// How far each lane has got, and the element's value.
using State = std::pair<std::vector<uint32_t>, std::string>;

// The states one operation later. `finished` tells whether no operation is left.
std::vector<State> Successors(const History& history, const State& state, bool& finished) {
  std::vector<State> successors;
  finished = true;
  for (size_t lane = 0; lane < history.lanes.size(); ++lane) {
    if (state.first[lane] == history.lanes[lane].size()) continue;
    finished = false;
    const Atomic& atomic = history.lanes[lane][state.first[lane]];
    if (atomic.fetched && *atomic.fetched != state.second) continue;
    State next = state;
    ++next.first[lane];
    const bool applies = !atomic.compare || *atomic.compare == state.second;
    // A read that fits now can be taken now: it changes nothing for the others.
    if (atomic.fetched && (!applies || atomic.op == NO_OP)) return {next};
    if (applies) Combine(history.type, atomic.op, next.second.data(), atomic.operand.data());
    successors.push_back(std::move(next));
  }
  return successors;
}

}  // namespace

Explanation Explain(const History& history) {
  std::vector<State> open = {{std::vector<uint32_t>(history.lanes.size()), history.initial}};
  std::set<State> seen;
  while (!open.empty()) {
    const State state = std::move(open.back());
    open.pop_back();
    bool finished = false;
    for (State& next : Successors(history, state, finished)) {
      if (seen.insert(next).second) open.push_back(std::move(next));
    }
    if (finished && (!history.last || *history.last == state.second))
      return Explanation::kExplained;
    if (seen.size() > kMaxStates) return Explanation::kTooManyOrders;
  }
  return Explanation::kImpossible;
}

}  // namespace osc::conformance
