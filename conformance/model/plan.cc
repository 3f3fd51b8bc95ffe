#include "conformance/model/plan.h"

#include <algorithm>
#include <numeric>
#include <optional>

#include "absl/strings/str_cat.h"
#include "conformance/model/datatype.h"
#include "conformance/model/expression.h"

namespace osc::conformance {
namespace {

// Keeps every product of a size, a span and an element's bytes within 64 bits.
constexpr int64_t kMaxElements = int64_t{1} << 52;

bool NeedsWindow(Call call) {
  return call != BARRIER && call != MEET && call != PAUSE && call != WAIT_REQUESTS &&
         call != TEST_REQUESTS && call < NOTE_RESOURCES;
}

// What the enclosing blocks have set.
struct Scope {
  std::vector<int> ranks;
  int thread = kMainThread;
  int64_t i = 0;
  int64_t j = 0;
  bool racing = false;
  const Step* epoch = nullptr;
};

class Unfolder {
 public:
  explicit Unfolder(const Case& test_case)
      : case_(test_case), parameters_(test_case.parameters()) {}

  absl::StatusOr<Plan> Run() {
    if (!case_.steps().empty()) line_ = case_.steps(0).line();
    Require(!case_.steps().empty(), "the case has no steps");
    Require(parameters_.ranks() >= 1 && parameters_.ranks() <= kMaxRanks,
            "ranks must be from 1 to 256");
    Require(parameters_.threads() >= 1 && parameters_.threads() <= kMaxThreads,
            "threads must be from 1 to 64");
    Require(parameters_.bytes() >= 0 && parameters_.bytes() <= kMaxElements,
            "bytes must be from 0 to 2^52");
    Require(IsTransfer(parameters_.operation()), "the operation must be a transfer");
    if (!status_.ok()) return status_;

    plan_.ranks = static_cast<int>(parameters_.ranks());
    count_ = (parameters_.bytes() + SizeOf(parameters_.type()) - 1) / SizeOf(parameters_.type());
    Scope scope;
    scope.ranks.resize(static_cast<size_t>(plan_.ranks));
    std::iota(scope.ranks.begin(), scope.ranks.end(), 0);
    for (const Window& window : case_.windows()) AddWindow(window, scope);
    AddImplicit(CREATE, scope);
    AddSteps(case_.steps(), scope);
    if (!plan_.Has(EXIT) && !plan_.Has(KILL)) AddImplicit(FREE, scope);
    if (!status_.ok()) return status_;
    return std::move(plan_);
  }

 private:
  using Steps = google::protobuf::RepeatedPtrField<Step>;

  bool Require(bool condition, const char* cause) {
    if (!condition && status_.ok()) status_ = MistakeAt(line_, cause);
    return status_.ok();
  }

  bool Spend() {
    return Require(++work_ <= kMaxActions, "the case unfolds to over 2,000,000 steps");
  }

  int64_t Value(const std::string& text, const Scope& scope, int rank, int64_t absent = 0,
                int peer = 0) {
    if (text.empty()) return absent;
    const Variable variables[] = {{"rank", rank},
                                  {"ranks", plan_.ranks},
                                  {"i", scope.i},
                                  {"j", scope.j},
                                  {"count", count_},
                                  {"span", SpanOf(parameters_.target_layout(), count_)},
                                  {"peer", peer},
                                  {"thread", std::max(scope.thread, 0)},
                                  {"threads", parameters_.threads()},
                                  {"proc_null", kProcNull}};
    const absl::StatusOr<int64_t> value = Evaluate(text, variables);
    if (!value.ok()) Require(false, std::string(value.status().message()).c_str());
    return value.value_or(0);
  }

  int64_t Bounded(int64_t value) {
    return Require(value >= -kMaxElements && value <= kMaxElements,
                   "a size or an offset is beyond 2^52")
               ? value
               : 0;
  }

  int Int(const std::string& text, const Scope& scope, int rank) {
    const int64_t value = Value(text, scope, rank, rank);
    Require(value == static_cast<int>(value), "a target or a counter does not fit in an int");
    return static_cast<int>(value);
  }

  void AddWindow(const Window& window, const Scope& scope) {
    Require(!window.size().empty(), "a window has no size");
    WindowPlan& added = plan_.windows.emplace_back();
    added.description = &window;
    added.flavour = window.has_flavour() ? window.flavour() : parameters_.flavour();
    added.type = window.has_type() ? window.type() : parameters_.type();
    for (const int rank : scope.ranks) {
      added.sizes.push_back(Bounded(Value(window.size(), scope, rank)));
      Require(added.sizes.back() >= 0, "a window's size is negative");
      Data& initial = added.initial.emplace_back();
      initial.seed = Scramble(plan_.windows.size()) + static_cast<uint64_t>(rank);
      if (window.has_initial()) initial.values = {Value(window.initial(), scope, rank)};
    }
  }

  static bool Creates(const Steps& steps, size_t window) {
    return std::any_of(steps.begin(), steps.end(), [&](const Step& step) {
      return (step.call() == CREATE && step.window() == window) || Creates(step.steps(), window);
    });
  }

  void AddImplicit(Call call, const Scope& scope) {
    for (size_t window = 0; window < plan_.windows.size(); ++window) {
      if (Creates(case_.steps(), window)) continue;
      for (const int rank : scope.ranks) Add(call, rank, scope).window = window;
    }
  }

  Action& Add(Call call, int rank, const Scope& scope) {
    Spend();
    Action& action = plan_.actions.emplace_back();
    action.index = plan_.actions.size() - 1;
    action.call = call;
    action.step = &Step::default_instance();
    action.line = line_;
    action.rank = action.target = rank;
    action.thread = scope.thread;
    action.data.seed = action.index;
    if (scope.epoch != nullptr) {
      action.window = scope.epoch->window();
      action.instance = Value(scope.epoch->instance(), scope, rank);
    }
    return action;
  }

  void AddSteps(const Steps& steps, const Scope& outer) {
    for (const Step& step : steps) {
      line_ = step.line();
      Require(step.has_call(), "the step has no call");
      Require(step.call() >= EPOCH || step.steps().empty(),
              "only EPOCH, REPEAT, THREADS and RACE have steps");
      if (NeedsWindow(step.call()) || step.call() == EPOCH) {
        Require(step.window() < plan_.windows.size(), "the case has no such window");
      }
      if (!Spend()) return;
      Scope scope = outer;
      std::erase_if(scope.ranks, [&](int rank) { return Value(step.when(), outer, rank, 1) == 0; });
      if (step.call() == EPOCH) {
        AddEpoch(step, outer, scope);
      } else if (step.call() == REPEAT) {
        Require(step.has_count(), "REPEAT has no count");
        const int64_t times = Value(step.count(), outer, 0);
        scope.j = outer.i;
        for (scope.i = 0; scope.i < times && Spend(); ++scope.i) AddSteps(step.steps(), scope);
      } else if (step.call() == THREADS) {
        Require(outer.thread == kMainThread, "THREADS cannot nest");
        for (scope.thread = 0; scope.thread < parameters_.threads(); ++scope.thread) {
          AddSteps(step.steps(), scope);
        }
        for (const int rank : scope.ranks) Add(THREADS, rank, outer);
      } else if (step.call() == RACE) {
        scope.racing = true;
        AddSteps(step.steps(), scope);
      } else {
        for (const int rank : scope.ranks) AddCall(step, scope, rank);
      }
    }
  }

  void AddCall(const Step& step, const Scope& scope, int rank) {
    const Call call = step.call() == OPERATION ? parameters_.operation() : step.call();
    Require(scope.thread == kMainThread || (call != CREATE && call != FREE && call != BARRIER &&
                                            call != MEET && call < NOTE_RESOURCES),
            "this call is for the main thread only");
    Action& action = Add(call, rank, scope);
    action.step = &step;
    action.racing = scope.racing && IsTransfer(call);
    if (step.has_window()) action.window = step.window();
    action.instance = Value(step.instance(), scope, rank, action.instance);
    const bool inherits =
        !step.has_target() && scope.epoch != nullptr && call != STORE && call != CHECK;
    action.target = Int(inherits ? scope.epoch->target() : step.target(), scope, rank);
    action.offset = Bounded(Value(step.offset(), scope, rank));

    int64_t count = 1;
    if (call == CHECK) {
      count = SizeAt(action) - action.offset;
    } else if (IsTransfer(call) && call != FETCH_AND_OP && call != COMPARE_AND_SWAP) {
      count = count_;
      action.origin_layout =
          step.has_origin_layout() ? step.origin_layout() : parameters_.origin_layout();
      action.target_layout =
          step.has_target_layout() ? step.target_layout() : parameters_.target_layout();
    } else if (IsTransfer(call)) {
      Require(!step.has_count() && !step.has_origin_count(),
              "this call takes one element and no count");
    }
    action.count = Bounded(Value(step.count(), scope, rank, count));
    action.origin_count = Bounded(Value(step.origin_count(), scope, rank, action.count));
    Require(action.count >= 0 && action.origin_count >= 0, "the count is negative");
    Require(call != CHECK_ALIGNED || action.count > 0, "the alignment is zero");

    action.op = step.has_op() ? step.op() : parameters_.op();
    if (Plain(call) == PUT || call == STORE || call == COMPARE_AND_SWAP) action.op = REPLACE;
    if (Plain(call) == GET) action.op = NO_OP;
    for (const std::string& text : step.values())
      action.data.values.push_back(Value(text, scope, rank));
    for (const std::string& text : step.expect()) action.expect.push_back(Value(text, scope, rank));
    action.compare = Value(step.compare(), scope, rank);
    if (step.has_counter()) action.counter = Int(step.counter(), scope, rank);
    Require(call <= GET_ACCUMULATE || step.has_counter() == UsesCounter(call),
            "counters go with the counter calls, and with the first four transfers");

    if (call == POST || call == START || call == MEET || call == KILL) {
      for (int peer = 0; peer < plan_.ranks; ++peer) {
        if (Value(step.peers(), scope, rank, 1, peer) != 0) action.peers.push_back(peer);
      }
      if (rank % 2 == 1) std::reverse(action.peers.begin(), action.peers.end());
    }
    for (const int assertion : step.assertions()) {
      action.assertions.push_back(static_cast<Assertion>(assertion));
    }
    action.exclusive = step.exclusive();
  }

  int64_t SizeAt(const Action& action) const {
    if (action.target < 0 || action.target >= plan_.ranks) return 0;
    return plan_.windows[action.window].sizes[static_cast<size_t>(action.target)];
  }

  // Those of `candidates` that the parameters ask for.
  std::vector<Assertion> Asserted(std::vector<Assertion> candidates) const {
    std::erase_if(candidates, [&](Assertion candidate) {
      return parameters_.assertion() != candidate && parameters_.assertion() != ALL_ASSERTIONS;
    });
    return candidates;
  }

  // Every rank of `outer` takes part; those of `origins` take the steps.
  struct Epoch {
    Mode::Enum mode;
    Scope everyone;
    Scope origins;
    // By origin.
    std::vector<std::vector<int>> targets;
  };

  void AddForAll(Call call, const Scope& scope, const std::vector<Assertion>& assertions = {}) {
    for (const int rank : scope.ranks) Add(call, rank, scope).assertions = assertions;
  }

  void AddForTargets(Call call, const Epoch& epoch) {
    for (const int rank : epoch.origins.ranks) {
      for (const int target : epoch.targets[static_cast<size_t>(rank)]) {
        Action& action = Add(call, rank, epoch.origins);
        action.target = target;
        action.exclusive = epoch.mode == Mode::LOCK_EXCLUSIVE;
        if (call == LOCK) action.assertions = Asserted({NOCHECK});
      }
    }
  }

  void AddChecks(const Scope& scope) {
    for (const int rank : scope.ranks) {
      Action& check = Add(CHECK, rank, scope);
      check.count = SizeAt(check);
    }
  }

  void AddEpoch(const Step& step, const Scope& outer, const Scope& origins) {
    Epoch epoch = {step.has_mode() ? step.mode() : parameters_.mode(), outer, origins, {}};
    epoch.everyone.epoch = epoch.origins.epoch = &step;
    Require(std::ssize(outer.ranks) == plan_.ranks && outer.thread == kMainThread &&
                outer.epoch == nullptr,
            "an EPOCH needs the main thread of every rank, outside any other EPOCH");
    Require(epoch.mode != Mode::LOCK_EXCLUSIVE || step.has_target(),
            "an EPOCH in mode LOCK_EXCLUSIVE needs a target");
    if (!status_.ok()) return;
    epoch.targets.resize(outer.ranks.size());
    for (const int rank : origins.ranks) {
      std::vector<int>& targets = epoch.targets[static_cast<size_t>(rank)];
      targets = step.has_target() ? std::vector{Int(step.target(), outer, rank)} : outer.ranks;
      std::erase(targets, kProcNull);
    }

    OpenEpoch(epoch);
    const auto first = std::ssize(plan_.actions);
    AddSteps(step.steps(), epoch.origins);
    line_ = step.line();
    if (std::any_of(plan_.actions.begin() + first, plan_.actions.end(),
                    [](const Action& action) { return HasRequest(action.call); })) {
      AddForAll(WAIT_REQUESTS, epoch.origins);
    }
    CloseEpoch(epoch);
    // The next epoch must not overtake the checks.
    AddForAll(BARRIER, epoch.everyone);
  }

  void OpenEpoch(const Epoch& epoch) {
    switch (epoch.mode) {
      case Mode::FENCE:
        return AddForAll(FENCE, epoch.everyone, Asserted({NOPRECEDE}));
      case Mode::PSCW:
      case Mode::PSCW_TEST:
        return PostAndStart(epoch);
      case Mode::LOCK_SHARED:
      case Mode::LOCK_EXCLUSIVE:
        return AddForTargets(LOCK, epoch);
      default:
        return AddForAll(LOCK_ALL, epoch.everyone, Asserted({NOCHECK}));
    }
  }

  void PostAndStart(const Epoch& epoch) {
    std::vector<Assertion> assertions = Asserted({NOCHECK, NOSTORE});
    if (parameters_.assertion() == NOPUT) assertions = {NOPUT};
    if (!Asserted({NOSTORE}).empty()) {
      // An empty epoch, so that there has been no store since the last synchronization.
      AddForAll(POST, epoch.everyone);
      AddForAll(WAIT, epoch.everyone);
    }
    for (const int rank : epoch.everyone.ranks) {
      Action& post = Add(POST, rank, epoch.everyone);
      post.assertions = assertions;
      for (const int origin : epoch.origins.ranks) {
        const std::vector<int>& targets = epoch.targets[static_cast<size_t>(origin)];
        if (std::ranges::contains(targets, rank)) post.peers.push_back(origin);
      }
    }
    if (!Asserted({NOCHECK}).empty()) AddForAll(BARRIER, epoch.everyone);
    for (const int rank : epoch.origins.ranks) {
      Action& start = Add(START, rank, epoch.origins);
      start.peers = epoch.targets[static_cast<size_t>(rank)];
      start.assertions = Asserted({NOCHECK});
    }
  }

  void CloseEpoch(const Epoch& epoch) {
    const Scope& everyone = epoch.everyone;
    switch (epoch.mode) {
      case Mode::FENCE:
        AddForAll(FENCE, everyone, Asserted({NOSTORE, NOPUT, NOSUCCEED}));
        return AddChecks(everyone);
      case Mode::PSCW:
      case Mode::PSCW_TEST:
        AddForAll(COMPLETE, epoch.origins);
        AddForAll(epoch.mode == Mode::PSCW ? WAIT : TEST, everyone);
        return AddChecks(everyone);
      case Mode::LOCK_SHARED:
      case Mode::LOCK_EXCLUSIVE:
        AddForTargets(UNLOCK, epoch);
        break;
      case Mode::FLUSH:
      case Mode::FLUSH_ALL:
        // The flush alone must deliver, so the checks come before the unlock.
        epoch.mode == Mode::FLUSH ? AddForTargets(FLUSH, epoch)
                                  : AddForAll(FLUSH_ALL, epoch.origins);
        AddForAll(BARRIER, everyone);
        AddForAll(SYNC, everyone);
        AddChecks(everyone);
        return AddForAll(UNLOCK_ALL, everyone);
      default:
        if (epoch.mode == Mode::FLUSH_LOCAL) AddForTargets(FLUSH_LOCAL, epoch);
        if (epoch.mode == Mode::FLUSH_LOCAL_ALL) AddForAll(FLUSH_LOCAL_ALL, epoch.origins);
        AddForAll(UNLOCK_ALL, everyone);
    }
    AddForAll(BARRIER, everyone);
    AddForAll(LOCK, everyone);
    AddChecks(everyone);
    AddForAll(UNLOCK, everyone);
  }

  const Case& case_;
  const Parameters& parameters_;
  int64_t count_ = 0;
  int64_t work_ = 0;
  int line_ = 0;
  absl::Status status_;
  Plan plan_;
};

}  // namespace

bool IsContiguous(const WindowPlan& window) {
  const auto& hints = window.description->hints();
  return window.flavour == Flavour::SHARED && !window.description->backwards() &&
         std::none_of(hints.begin(), hints.end(), [](const Window::Hint& hint) {
           return hint.key() == "alloc_shared_noncontig" && hint.value() == "true";
         });
}

bool Action::refused() const {
  return !step->error().empty() && !std::ranges::contains(step->error(), SUCCESS);
}

bool Action::observes() const {
  return (Fetches(call) || call == CHECK || call == QUERY) && step->error().empty();
}

std::string Action::Describe() const {
  std::string text = absl::StrCat("rank ", rank);
  if (thread != kMainThread) absl::StrAppend(&text, ", thread ", thread);
  absl::StrAppend(&text, ", ", Call_Name(call));
  if (target != rank)
    absl::StrAppend(&text, " on ",
                    target == kProcNull ? "PROC_NULL" : absl::StrCat("rank ", target));
  if (line != 0) absl::StrAppend(&text, " (line ", line, ")");
  return text;
}

bool Plan::Has(Call call) const {
  return std::any_of(actions.begin(), actions.end(),
                     [&](const Action& action) { return action.call == call; });
}

absl::StatusOr<Plan> Unfold(const Case& test_case) { return Unfolder(test_case).Run(); }

absl::Status MistakeAt(int line, const std::string& cause) {
  return absl::InvalidArgumentError(absl::StrCat(line, ": ", cause));
}

}  // namespace osc::conformance
