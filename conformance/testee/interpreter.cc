#include "conformance/testee/interpreter.h"

#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <chrono>
#include <csignal>
#include <cstdlib>
#include <cstring>
#include <list>
#include <map>
#include <mutex>
#include <thread>

#include "absl/strings/str_cat.h"
#include "conformance/model/elements.h"
#include "conformance/testee/interpreter_state.h"
#include "conformance/testee/meetings.h"
#include "conformance/testee/resources.h"

namespace osc::conformance {
namespace {

constexpr size_t kMaxReportedBytes = size_t{32} << 20;

// Loads that the compiler may not hoist and a race detector does not see. They are for polling, and
// for memory that is ordered only through another process, which a detector cannot follow.
[[gnu::no_sanitize_thread]] std::string LoadUnwatched(const volatile char* from, size_t size) {
  std::string bytes(size, '\0');
  char* to = bytes.data();
  for (size_t i = 0; i < size; ++i) to[i] = from[i];
  return bytes;
}

bool Completes(const Action& sync, const Action& transfer) {
  if (sync.window_key() != transfer.window_key()) return false;
  if (sync.call == UNLOCK || sync.call == FLUSH || sync.call == FLUSH_LOCAL ||
      sync.call == FLUSH_THREAD) {
    return sync.target == transfer.target || transfer.target == kProcNull;
  }
  return sync.call == FENCE || sync.call == COMPLETE || sync.call == UNLOCK_ALL ||
         sync.call == FLUSH_ALL || sync.call == FLUSH_LOCAL_ALL || sync.call == FLUSH_THREAD_ALL;
}

class Interpreter {
 public:
  Interpreter(Backend& backend, const Plan& plan, std::span<const uint64_t> digests,
              const std::string& meeting_prefix,
              const std::function<void(const RankResult&)>& report)
      : backend_(backend), plan_(plan), report_(report), meetings_(meeting_prefix, backend.rank()) {
    for (const Action& action : plan.actions) {
      if (!action.observes() || digests.empty()) continue;
      if (action.rank == backend.rank()) digests_[action.index] = digests.front();
      digests = digests.subspan(1);
    }
  }

  void Run() {
    Lane lane;
    std::map<int, std::vector<const Action*>> by_thread;
    for (const Action& action : plan_.actions) {
      if (action.rank != backend_.rank()) continue;
      if (action.thread != kMainThread) {
        by_thread[action.thread].push_back(&action);
      } else if (action.call == THREADS) {
        RunThreads(std::exchange(by_thread, {}), lane);
      } else {
        Perform(action, lane);
      }
    }
    for (const auto* left : {&lane.pending, &lane.requests}) {
      if (!left->empty()) Stop(*left->front().action, "a later step that completes it", "none");
    }
    report_(result_);
  }

 private:
  void RunThreads(const std::map<int, std::vector<const Action*>>& by_thread, Lane& main_lane) {
    std::list<Lane> lanes;
    std::vector<std::thread> threads;
    threads.reserve(by_thread.size());
    for (const auto& entry : by_thread) {
      threads.emplace_back([this, &entry, &lane = lanes.emplace_back()] {
        for (const Action* action : entry.second) Perform(*action, lane);
      });
    }
    for (std::thread& thread : threads) thread.join();
    for (Lane& lane : lanes) {
      main_lane.pending.splice(main_lane.pending.end(), lane.pending);
      main_lane.requests.splice(main_lane.requests.end(), lane.requests);
    }
  }

  [[noreturn]] void Stop(const Action& action, const std::string& expected,
                         const std::string& actual) {
    mutex_.lock();
    Discrepancy& stopped = *result_.mutable_stopped();
    stopped.set_where(action.Describe());
    stopped.set_expected(expected);
    stopped.set_actual(actual);
    report_(result_);
    while (true) pause();
  }

  // Stops unless `step` allows the outcome. Returns whether the call succeeded.
  bool Expect(const Action& action, const Step& step, const Outcome& outcome) {
    const auto& allowed = step.error();
    if (allowed.empty() ? outcome.ok() : std::ranges::contains(allowed, outcome.error)) {
      return outcome.ok();
    }
    std::string expected = allowed.empty() ? "SUCCESS" : "";
    for (const int error : allowed) {
      absl::StrAppend(&expected, expected.empty() ? "" : " or ",
                      ErrorClass_Name(static_cast<ErrorClass>(error)));
    }
    Stop(action, expected,
         absl::StrCat(ErrorClass_Name(outcome.error), outcome.ok() ? "" : ": ", outcome.message));
  }
  bool Expect(const Action& action, const Outcome& outcome) {
    return Expect(action, *action.step, outcome);
  }
  void Require(const Action& action, const Outcome& outcome) {
    Expect(action, Step::default_instance(), outcome);
  }

  void Observe(const Action& action, Type type, std::string bytes) {
    if (!action.observes()) return;
    ClearPadding(type, bytes);
    const uint64_t digest = Digest(bytes);
    const auto expected = digests_.find(action.index);
    const std::lock_guard lock(mutex_);
    RankResult::Observation& observation = *result_.add_observations();
    observation.set_action(action.index);
    observation.set_digest(digest);
    if ((expected == digests_.end() || expected->second != digest) &&
        reported_bytes_ + bytes.size() <= kMaxReportedBytes) {
      reported_bytes_ += bytes.size();
      observation.set_data(std::move(bytes));
    }
  }

  void Perform(const Action& action, Lane& lane) {
    switch (action.call) {
      case CREATE:
        return Create(action);
      case BARRIER:
        Expect(action, backend_.Barrier());
        return;
      case MEET:
        return Meet(action);
      case PAUSE:
        return std::this_thread::sleep_for(std::chrono::milliseconds(action.count));
      case SUSPEND:
        if (!Suspend(action.count)) Stop(action, "a timer", std::strerror(errno));
        return;
      case WAIT_REQUESTS:
      case TEST_REQUESTS:
        return FinishRequests(action, lane);
      case NOTE_RESOURCES:
        resources_ = MeasureResources();
        return;
      case CHECK_RESOURCES:
        if (const std::string growth = Growth(resources_, MeasureResources()); !growth.empty()) {
          Stop(action, "flat resources", growth);
        }
        return;
      case EXIT:
      case KILL:
        for (const std::string& path : Traces()) result_.add_paths(path);
        report_(result_);
        Meet(action);
        if (action.call == KILL) raise(SIGKILL);
        _exit(0);
      default:
        // A window is missing only if the case allowed its creation to fail.
        if (const auto found = windows_.find(action.window_key()); found != windows_.end()) {
          PerformOn(found->second, action, lane);
        }
    }
  }

  void PerformOn(OpenWindow& window, const Action& action, Lane& lane) {
    if (IsTransfer(action.call)) return Start(window, action, lane);
    if (IsSynchronization(action.call)) return Synchronize(window, action, lane);
    const Type type = window.plan->type;
    const int64_t bytes = action.count * window.size();
    switch (action.call) {
      case FREE:
        if (Expect(action, window.calls->Free())) windows_.erase(action.window_key());
        return;
      case ATTACH:
        Expect(action, window.calls->Attach({Locate(window, action), bytes}));
        return;
      case DETACH:
        Expect(action, window.calls->Detach(Locate(window, action)));
        return;
      case QUERY:
        return Query(window, action);
      case STORE:
        return Fill(type, Locate(window, action), action.count, action.data);
      case CHECK: {
        const char* from = Locate(window, action);
        const auto size = static_cast<size_t>(bytes);
        return Observe(action, type,
                       meets_ ? LoadUnwatched(from, size) : std::string(from, from + size));
      }
      case POLL: {
        const std::string awaited = Elements(type, 1, action.data);
        while (LoadUnwatched(Locate(window, action), awaited.size()) != awaited)
          std::this_thread::yield();
        return;
      }
      case WAIT_UNTIL: {
        const std::string awaited = Elements(type, 1, action.data);
        Transfer cell = Address(window, action, WAIT_UNTIL);
        cell.origin = awaited.data();
        Expect(action, window.calls->WaitUntil(cell));
        return;
      }
      case POLL_ATOMIC:
        while (Exchange(window, action, FETCH_AND_OP, "") != Elements(type, 1, action.data)) {
          std::this_thread::yield();
        }
        return;
      case INCREMENT: {
        std::string value = Exchange(window, action, GET, "");
        Combine(type, SUM, value.data(), Elements(type, 1, {.values = {1}}).data());
        std::this_thread::yield();
        Exchange(window, action, PUT, value);
        return;
      }
      default:
        if (const int64_t rest = reinterpret_cast<intptr_t>(window.memory.base) % action.count;
            rest != 0 && window.memory.bytes != 0) {
          Stop(action, absl::StrCat("a multiple of ", action.count),
               absl::StrCat("a remainder of ", rest));
        }
    }
  }

  void Create(const Action& action) {
    OpenWindow window;
    window.plan = &plan_.windows[action.window];
    const Window& description = *window.plan->description;
    const auto rank = static_cast<size_t>(action.rank);
    const int64_t count = window.plan->sizes[rank];
    window.memory.bytes = count * window.size();
    if (count != 0 && (window.dynamic() || window.plan->flavour == Flavour::CREATE)) {
      window.own_memory.reset(
          static_cast<char*>(std::malloc(static_cast<size_t>(window.memory.bytes))));
      if (window.own_memory == nullptr) Stop(action, "memory for the window", "none from malloc");
      window.memory.base = window.own_memory.get();
    }
    const int unit = window.counts_bytes() ? 1 : static_cast<int>(window.size());
    if (!Expect(action, backend_.Create(*window.plan, unit, window.memory, window.calls))) return;
    if (!description.uninitialized())
      Fill(window.plan->type, window.memory.base, count, window.plan->initial[rank]);
    if (window.dynamic()) {
      if (!description.detached() && count != 0)
        Require(action, window.calls->Attach(window.memory));
      Require(action,
              backend_.AllGather(reinterpret_cast<intptr_t>(window.memory.base), window.addresses));
    }
    Require(action, backend_.Barrier());
    windows_[action.window_key()] = std::move(window);
  }

  char* Locate(OpenWindow& window, const Action& action) {
    Segment segment = window.memory;
    if (action.target != action.rank) {
      Require(action, window.calls->Query(action.target, segment));
      if (segment.bytes == 0 && action.count != 0)
        Stop(action, "memory within reach", "a size of 0");
    }
    return segment.base + action.offset * window.size();
  }

  void Query(OpenWindow& window, const Action& action) {
    Segment segment, first;
    if (!Expect(action, window.calls->Query(action.target, segment))) return;
    int64_t place = 0;
    if (IsContiguous(*window.plan) && segment.bytes != 0) {
      for (int rank = 0; rank < plan_.ranks && first.bytes == 0; ++rank)
        Require(action, window.calls->Query(rank, first));
      place = segment.base - first.base;
    }
    if (window.plan->flavour != Flavour::SHARED && action.target >= 0 && segment.bytes == 0) {
      // Here 0 is as right as the size: it means that the memory is out of reach.
      segment.bytes = window.plan->sizes[static_cast<size_t>(action.target)] * window.size();
    }
    Observe(action, INT64, Elements(INT64, 2, {.values = {segment.bytes, place}}));
  }

  static Transfer Address(const OpenWindow& window, const Action& action, Call call) {
    Transfer transfer;
    transfer.call = call;
    transfer.type = window.plan->type;
    transfer.target = action.target;
    transfer.counter = action.counter;
    transfer.displacement = action.offset * (window.counts_bytes() ? window.size() : 1);
    if (action.target >= 0 && action.target < std::ssize(window.addresses)) {
      transfer.displacement += window.addresses[static_cast<size_t>(action.target)];
    }
    transfer.local = Arrange(action.origin_layout, action.origin_count);
    transfer.remote = Arrange(action.target_layout, action.count);
    return transfer;
  }

  void Start(OpenWindow& window, const Action& action, Lane& lane) {
    std::list<Pending>& list = HasRequest(action.call) ? lane.requests : lane.pending;
    Pending& pending = list.emplace_back();
    pending.action = &action;
    Transfer transfer = Address(window, action, action.call);
    transfer.op = action.op;
    const int64_t span = SpanOf(action.origin_layout, action.origin_count);
    if (action.op != NO_OP || !Fetches(action.call)) {
      pending.origin = Elements(transfer.type, span, action.data);
      transfer.origin = pending.origin.data();
    }
    if (Fetches(action.call)) {
      pending.result = Elements(transfer.type, span, action.background());
      transfer.result = pending.result.data();
    }
    if (action.call == COMPARE_AND_SWAP) {
      pending.compare = Elements(transfer.type, 1, {.values = {action.compare}});
      transfer.compare = pending.compare.data();
    }
    const Outcome outcome = window.calls->Start(transfer, pending.request);
    if (outcome.ok() && action.step->error_may_defer()) return;
    if (!Expect(action, outcome)) list.pop_back();
  }

  // One element, flushed. Returns what was fetched.
  std::string Exchange(OpenWindow& window, const Action& action, Call call,
                       const std::string& value) {
    Transfer transfer = Address(window, action, call);
    std::string result = Elements(transfer.type, 1, action.background());
    transfer.op = NO_OP;
    transfer.origin = call == PUT ? value.data() : nullptr;
    transfer.result = result.data();
    std::unique_ptr<BackendRequest> none;
    Require(action, window.calls->Start(transfer, none));
    Action flush = action;
    flush.call = FLUSH;
    bool done = true;
    Require(action, window.calls->Synchronize(flush, done));
    ClearPadding(transfer.type, result);
    return result;
  }

  // The buffers are the program's again, so a library that is not done with them will show it.
  void Retire(Pending& pending) {
    explicit_bzero(pending.origin.data(), pending.origin.size());
    explicit_bzero(pending.compare.data(), pending.compare.size());
    const Type type = plan_.windows[pending.action->window].type;
    Observe(*pending.action, type, pending.result);
  }

  void Synchronize(OpenWindow& window, const Action& action, Lane& lane) {
    bool done = true;
    Outcome outcome = window.calls->Synchronize(action, done);
    while (outcome.ok() && !done) {
      std::this_thread::yield();
      outcome = window.calls->Synchronize(action, done);
    }
    const Step* step = action.step;
    for (const Pending& pending : lane.pending) {
      if (Completes(action, *pending.action) && pending.action->step->error_may_defer())
        step = pending.action->step;
    }
    if (!Expect(action, *step, outcome) && step == action.step) return;
    lane.pending.remove_if([&](Pending& pending) {
      if (!Completes(action, *pending.action)) return false;
      Retire(pending);
      return true;
    });
  }

  void FinishRequests(const Action& action, Lane& lane) {
    for (Pending& pending : lane.requests) {
      Outcome outcome = action.call == WAIT_REQUESTS ? pending.request->Wait() : Outcome();
      for (bool done = action.call == WAIT_REQUESTS; !done && outcome.ok();
           std::this_thread::yield()) {
        outcome = pending.request->Test(done);
      }
      Expect(action, pending.action->step->error_may_defer() ? *pending.action->step : *action.step,
             outcome);
      Retire(pending);
    }
    lane.requests.clear();
  }

  void Meet(const Action& action) {
    for (const std::string& token : meetings_.Meet(action.peers, backend_.ExportOrder())) {
      Require(action, backend_.ImportOrder(token));
    }
  }

  Backend& backend_;
  const Plan& plan_;
  const std::function<void(const RankResult&)>& report_;
  const bool meets_ = plan_.Has(MEET);
  std::map<size_t, uint64_t> digests_;

  // Changed by the main thread only, while no other runs.
  std::map<std::pair<size_t, int64_t>, OpenWindow> windows_;
  Meetings meetings_;
  Resources resources_;

  std::mutex mutex_;
  RankResult result_;
  size_t reported_bytes_ = 0;
};

}  // namespace

void Interpret(Backend& backend, const Plan& plan, std::span<const uint64_t> digests,
               const std::string& meeting_prefix,
               const std::function<void(const RankResult&)>& report) {
  Interpreter(backend, plan, digests, meeting_prefix, report).Run();
}

}  // namespace osc::conformance
