#include "conformance/model/oracle.h"

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <map>
#include <memory>
#include <numeric>
#include <optional>
#include <tuple>

#include "absl/strings/str_cat.h"
#include "conformance/model/datatype.h"
#include "conformance/model/elements.h"
#include "conformance/model/serial_order.h"

namespace osc::conformance {
namespace {

constexpr size_t kMaxDiscrepancies = 8;
constexpr int64_t kMaxBytes = int64_t{1} << 33;

using Observations = std::map<uint64_t, const RankResult::Observation*>;

// Positions, without a list for the arrangement that huge transfers use.
class Places {
 public:
  Places(Arrangement arrangement, int64_t count) {
    if (arrangement != CONTIGUOUS) list_ = Positions(Arrange(arrangement, count));
  }
  int64_t operator[](int64_t i) const { return list_.empty() ? i : list_[static_cast<size_t>(i)]; }

 private:
  std::vector<int64_t> list_;
};

struct Race {
  std::string where;
  History history;
  std::map<std::pair<int, int>, size_t> lane_of_thread;
};

// One rank's part of a window.
struct Memory {
  // From calloc, so that the untouched part of a huge window costs nothing.
  std::unique_ptr<char, decltype(&std::free)> bytes = {nullptr, &std::free};
  int64_t size = 0;
  // By element.
  std::map<int64_t, Race> races;
  std::map<int, int64_t> counters;
};

std::string Summarize(const History& history) {
  constexpr size_t kShown = 12;
  std::string text;
  for (const std::vector<Atomic>& lane : history.lanes) {
    text += "[";
    for (size_t i = 0; i < std::min(lane.size(), kShown); ++i) {
      const Atomic& atomic = lane[i];
      absl::StrAppend(&text, i == 0 ? "" : ", ", atomic.compare ? "SWAP" : Operator_Name(atomic.op),
                      " ", Describe(history.type, atomic.operand.data()));
      if (atomic.fetched)
        absl::StrAppend(&text, " fetched ", Describe(history.type, atomic.fetched->data()));
    }
    text += lane.size() > kShown ? ", ...] " : "] ";
  }
  if (history.last)
    absl::StrAppend(&text, "leaving ", Describe(history.type, history.last->data()));
  return text;
}

// Takes the actions one at a time. Without observations it only collects digests.
class Model {
 public:
  Model(const Plan& plan, const Observations* observations)
      : plan_(plan), observations_(observations) {}

  absl::Status Run() {
    for (const Action& action : plan_.actions) {
      if (action.refused()) continue;
      if (const std::string mistake = Take(action); !mistake.empty()) {
        return MistakeAt(action.line, absl::StrCat(Call_Name(action.call), " by rank ", action.rank,
                                                   " ", mistake));
      }
    }
    for (auto& [key, memory] : memories_) {
      for (const auto& [element, race] : memory.races) Settle(race);
    }
    return absl::OkStatus();
  }

  std::vector<uint64_t> digests() const { return raced_ ? std::vector<uint64_t>() : digests_; }
  const std::vector<Discrepancy>& discrepancies() const { return discrepancies_; }

 private:
  // Returns the case's mistake, if any.
  std::string Take(const Action& action) {
    const bool touches = IsTransfer(action.call) || UsesCounter(action.call) ||
                         action.call == WAIT_UNTIL ||
                         (action.call >= STORE && action.call <= INCREMENT);
    const bool attaches = action.call == ATTACH || action.call == DETACH;
    if (action.call == CREATE) return Create(action);
    if (!touches && !attaches && action.call != QUERY) return "";
    if (action.call == QUERY && action.target == kProcNull) return Query(action);
    if (IsTransfer(action.call) && action.target == kProcNull) return Transfer(action, nullptr);

    const auto found = memories_.find({action.window, action.instance, action.target});
    if (found == memories_.end()) return "names a rank or a window that does not exist";
    Memory& memory = found->second;
    if (action.call == QUERY) return Query(action);
    if (UsesCounter(action.call)) return Count(action, memory.counters[*action.counter]);
    if (action.counter) ++memory.counters[*action.counter];
    if (IsTransfer(action.call)) return Transfer(action, &memory);
    if (action.offset < 0 || action.offset + action.count > memory.size)
      return "is outside the window";
    if (attaches) return "";
    return action.call == CHECK ? Check(action, memory) : Touch(action, memory);
  }

  static std::string Count(const Action& action, int64_t& counter) {
    const bool right = action.call == RESET_COUNTER ? std::exchange(counter, 0) == action.count
                                                    : counter >= action.count;
    return right ? "" : "expects a count that the steps before it do not leave";
  }

  Type TypeOf(const Action& action) const { return plan_.windows[action.window].type; }

  std::string Create(const Action& action) {
    const WindowPlan& window = plan_.windows[action.window];
    const auto rank = static_cast<size_t>(action.rank);
    Memory& memory = memories_[{action.window, action.instance, action.rank}];
    memory.size = window.sizes[rank];
    const int64_t bytes = memory.size * SizeOf(window.type);
    if (bytes > kMaxBytes) return "makes a window of over 8 GiB";
    memory.bytes.reset(static_cast<char*>(std::calloc(static_cast<size_t>(bytes) + 1, 1)));
    if (memory.bytes == nullptr) return "makes a window that the oracle has no memory for";
    if (!window.description->uninitialized()) {
      Fill(window.type, memory.bytes.get(), memory.size, window.initial[rank]);
    }
    return "";
  }

  std::string Transfer(const Action& action, Memory* memory) {
    const Type type = TypeOf(action);
    const int64_t size = SizeOf(type);
    if (action.origin_count != action.count) return "has two counts but expects no error";
    if (memory != nullptr && action.count > memory->size) return "is outside the window";
    if (action.count * size > kMaxBytes) return "moves over 8 GiB";
    const int64_t span = SpanOf(action.origin_layout, action.count);
    const std::string origin = Elements(type, Plain(action.call) == GET ? 0 : span, action.data);
    std::string result = Elements(type, Fetches(action.call) ? span : 0, action.background());
    const std::string compare = Elements(type, 1, {.values = {action.compare}});
    const bool swaps = action.call == COMPARE_AND_SWAP;
    const Places here(action.origin_layout, action.count),
        there(action.target_layout, action.count);

    for (int64_t i = 0; memory != nullptr && i < action.count; ++i) {
      const int64_t element = action.offset + there[i];
      if (element < 0 || element >= memory->size) return "is outside the window";
      char* cell = memory->bytes.get() + element * size;
      const auto place = static_cast<size_t>(here[i] * size), length = static_cast<size_t>(size);
      if (action.racing) {
        if (Plain(action.call) <= GET) return "is not atomic, so it cannot be in a RACE";
        Atomic atomic = {action.op, origin.substr(place, length)};
        if (swaps) atomic.compare = compare;
        if (const std::string* seen = Seen(action, result.size())) {
          atomic.fetched = seen->substr(place, length);
          result.replace(place, length, *atomic.fetched);
        }
        Enter(action, *memory, element, std::move(atomic));
        continue;
      }
      if (memory->races.contains(element)) return "touches an element of a RACE before a CHECK";
      if (!result.empty()) std::memcpy(&result[place], cell, length);
      if (!origin.empty() && (!swaps || std::memcmp(cell, compare.data(), length) == 0)) {
        Combine(type, action.op, cell, &origin[place]);
      }
    }
    return action.observes() ? Observe(action, type, result) : "";
  }

  void Enter(const Action& action, Memory& memory, int64_t element, Atomic atomic) {
    raced_ = true;
    const auto [entry, added] = memory.races.try_emplace(element);
    Race& race = entry->second;
    if (added) {
      const int64_t size = SizeOf(TypeOf(action));
      race.where = absl::StrCat("the race on element ", element, " of rank ", action.target,
                                " (line ", action.line, ")");
      race.history.type = TypeOf(action);
      race.history.initial.assign(memory.bytes.get() + element * size, static_cast<size_t>(size));
    }
    const size_t lane =
        race.lane_of_thread.try_emplace({action.rank, action.thread}, race.history.lanes.size())
            .first->second;
    race.history.lanes.resize(race.lane_of_thread.size());
    race.history.lanes[lane].push_back(std::move(atomic));
  }

  void Settle(const Race& race) {
    if (observations_ == nullptr || discrepancies_.size() >= kMaxDiscrepancies) return;
    const Explanation explanation = Explain(race.history);
    if (explanation == Explanation::kExplained) return;
    Note(
        race.where,
        "some serial order, starting from " +
            Describe(race.history.type, race.history.initial.data()),
        (explanation == Explanation::kImpossible ? "none for "
                                                 : "none among the first two million states for ") +
            Summarize(race.history));
  }

  // The outcome of a race is taken from the check, once some order explains it.
  std::string Check(const Action& action, Memory& memory) {
    const auto size = static_cast<size_t>(SizeOf(TypeOf(action)));
    char* first = memory.bytes.get() + static_cast<size_t>(action.offset) * size;
    const size_t bytes = static_cast<size_t>(action.count) * size;
    auto race = memory.races.lower_bound(action.offset);
    while (race != memory.races.end() && race->first < action.offset + action.count) {
      if (const std::string* seen = Seen(action, bytes)) {
        const size_t place = static_cast<size_t>(race->first - action.offset) * size;
        race->second.history.last = seen->substr(place, size);
        seen->copy(first + place, size, place);
      }
      Settle(race->second);
      race = memory.races.erase(race);
    }
    return action.observes() ? Observe(action, TypeOf(action), std::string(first, bytes)) : "";
  }

  std::string Touch(const Action& action, Memory& memory) {
    const Type type = TypeOf(action);
    char* cell = memory.bytes.get() + action.offset * SizeOf(type);
    if (action.call != STORE && action.count != 1) return "takes one element";
    if (action.call == STORE) {
      Fill(type, cell, action.count, action.data);
    } else if (action.call == INCREMENT) {
      Combine(type, SUM, cell, Elements(type, 1, {.values = {1}}).data());
    } else if (const std::string awaited = Elements(type, 1, action.data);
               std::memcmp(cell, awaited.data(), awaited.size()) != 0) {
      return "waits for a value that the steps before it do not leave";
    }
    return "";
  }

  // The size in bytes, and in a contiguous shared window the distance from the first memory.
  std::string Query(const Action& action) {
    const WindowPlan& window = plan_.windows[action.window];
    auto segment = window.sizes.begin() + std::max(action.target, 0);
    while (action.target == kProcNull && *segment == 0 && segment + 1 != window.sizes.end())
      ++segment;
    const int64_t size = SizeOf(window.type);
    const int64_t before = std::accumulate(window.sizes.begin(), segment, int64_t{0});
    const bool placed = IsContiguous(window) && *segment != 0;
    return action.observes()
               ? Observe(
                     action, INT64,
                     Elements(INT64, 2, {.values = {*segment * size, placed ? before * size : 0}}))
               : "";
  }

  // The testee's bytes for the action, if it sent `size` of them.
  const std::string* Seen(const Action& action, size_t size) const {
    if (observations_ == nullptr) return nullptr;
    const auto found = observations_->find(action.index);
    const bool whole = found != observations_->end() && found->second->data().size() == size;
    return whole ? &found->second->data() : nullptr;
  }

  std::string Observe(const Action& action, Type type, const std::string& expected) {
    const int64_t size = SizeOf(type), count = std::ssize(expected) / size;
    if (!action.expect.empty() && Elements(type, count, {.values = action.expect}) != expected) {
      return "expects other values than the oracle, whose first is " +
             Describe(type, expected.data());
    }
    digests_.push_back(Digest(expected));
    if (observations_ == nullptr) return "";
    const auto found = observations_->find(action.index);
    if (found == observations_->end()) {
      Note(action.Describe(), "a completed call", "no observation");
    } else if (found->second->digest() != digests_.back()) {
      NoteDifference(action, type, expected);
    }
    return "";
  }

  void NoteDifference(const Action& action, Type type, const std::string& expected) {
    constexpr size_t kShown = 6;
    const std::string* actual = Seen(action, expected.size());
    if (actual == nullptr)
      return Note(action.Describe(), "the oracle's data", "other data, too large to send");
    const auto size = static_cast<size_t>(SizeOf(type));
    size_t wrong = 0;
    std::string wanted, got;
    for (size_t place = 0; place < expected.size(); place += size) {
      if (expected.compare(place, size, *actual, place, size) == 0 || ++wrong > kShown) continue;
      const std::string label = absl::StrCat(wrong == 1 ? "[" : ", [", place / size, "] = ");
      wanted += label + Describe(type, &expected[place]);
      got += label + Describe(type, &(*actual)[place]);
    }
    Note(absl::StrCat(action.Describe(), ": ", wrong, " of ", expected.size() / size,
                      " elements differ"),
         wanted, got);
  }

  void Note(const std::string& where, const std::string& expected, const std::string& actual) {
    if (discrepancies_.size() < kMaxDiscrepancies)
      discrepancies_.push_back(MakeDiscrepancy(where, expected, actual));
  }

  const Plan& plan_;
  const Observations* observations_;
  // By window, instance and rank.
  std::map<std::tuple<size_t, int64_t, int>, Memory> memories_;
  bool raced_ = false;
  std::vector<uint64_t> digests_;
  std::vector<Discrepancy> discrepancies_;
};

bool AllMatch(const Plan& plan, std::span<const uint64_t> digests,
              const Observations& observations) {
  size_t next = 0;
  for (const Action& action : plan.actions) {
    if (!action.observes()) continue;
    const auto found = observations.find(action.index);
    if (next == digests.size() || found == observations.end() ||
        found->second->digest() != digests[next++]) {
      return false;
    }
  }
  return true;
}

}  // namespace

absl::StatusOr<std::vector<uint64_t>> ExpectedDigests(const Plan& plan) {
  Model model(plan, nullptr);
  if (absl::Status status = model.Run(); !status.ok()) return status;
  return model.digests();
}

std::vector<Discrepancy> Judge(const Plan& plan, std::span<const uint64_t> digests,
                               std::span<const RankResult> results) {
  std::vector<Discrepancy> stops;
  Observations observations;
  for (const RankResult& result : results) {
    if (result.has_stopped()) stops.push_back(result.stopped());
    for (const RankResult::Observation& observation : result.observations()) {
      observations[observation.action()] = &observation;
    }
  }
  if (!stops.empty() || AllMatch(plan, digests, observations)) return stops;
  Model model(plan, &observations);
  if (const absl::Status status = model.Run(); !status.ok()) {
    return {MakeDiscrepancy("the case", "a valid program", std::string(status.message()))};
  }
  return model.discrepancies();
}

Discrepancy MakeDiscrepancy(const std::string& where, const std::string& expected,
                            const std::string& actual) {
  Discrepancy discrepancy;
  discrepancy.set_where(where);
  discrepancy.set_expected(expected);
  discrepancy.set_actual(actual);
  return discrepancy;
}

}  // namespace osc::conformance
