#include "conformance/testee/osc_backend.h"

#include <array>
#include <cstdlib>
#include <cstring>
#include <iostream>
#include <numeric>
#include <string>
#include <utility>
#include <vector>

#include "osc/layout.h"
#include "osc/order.h"
#include "osc/untyped_window.h"
#include "osc/world.h"
#include "transport/error.h"

namespace osc::conformance {
namespace {

// The schema lists error classes, types and operators in osc's order.
static_assert(static_cast<int>(osc::ErrorClass::kWin) == ERR_WIN);
static_assert(kElementTypeCount == Type_MAX && kOpCount == Operator_MAX);

Outcome Check(const absl::Status& status) {
  return {static_cast<ErrorClass>(ErrorClassOf(status)), std::string(status.message())};
}

template <typename T, typename Place>
Outcome Take(absl::StatusOr<T> result, Place& place) {
  Outcome outcome = Check(result.status());
  if (result.ok()) place = *std::move(result);
  return outcome;
}

Assertions ToOsc(const std::vector<Assertion>& assertions) {
  constexpr auto kBits =
      std::to_array<Assertions>({0, kNoCheck, kNoStore, kNoPut, kNoPrecede, kNoSucceed, 0});
  Assertions bits = 0;
  for (const Assertion assertion : assertions)
    bits |= kBits[static_cast<size_t>(assertion - Assertion_MIN)];
  return bits;
}

absl::StatusOr<Layout> ToOsc(ElementType type, const Datatype& datatype) {
  const auto size = static_cast<int64_t>(osc::SizeOf(type));
  Layout layout = Layout::Of(type);
  for (const Constructor& step : datatype.constructors) {
    std::vector<int64_t> lengths, offsets;
    for (const Constructor::Run& run : step.runs) {
      lengths.push_back(run.length);
      offsets.push_back(run.offset * size);
    }
    OSC_ASSIGN_OR_RETURN(
        layout, step.kind == Constructor::kVector
                    ? Layout::StridedBytes(step.count, step.block, step.stride * size, layout)
                : step.kind == Constructor::kResized
                    ? Layout::Resized(layout, 0, step.stride * size)
                    : Layout::IndexedBytes(lengths, offsets, layout));
  }
  return layout;
}

struct OscRequest : BackendRequest {
  Outcome Wait() override { return Check(handle.Wait()); }
  Outcome Test(bool& done) override { return Take(handle.Test(), done); }

  Request handle;
};

class OscWindow : public BackendWindow {
 public:
  OscWindow(UntypedWindow window, void* allocated, const World& world, RankMap map)
      : window_(std::move(window)), allocated_(allocated), world_(world), map_(map) {}

  Outcome Start(const Transfer& transfer, std::unique_ptr<BackendRequest>& request) override {
    if (!HasRequest(transfer.call)) return Check(Issue(transfer, nullptr));
    auto started = std::make_unique<OscRequest>();
    const absl::Status status = Issue(transfer, &started->handle);
    request = std::move(started);
    return Check(status);
  }

  Outcome Synchronize(const Action& action, bool& done) override {
    const Assertions assertions = ToOsc(action.assertions);
    const int target = map_(action.target);
    switch (action.call) {
      case FENCE:
        return Check(window_.Fence(assertions));
      case POST:
      case START:
        return Check(PostOrStart(action, assertions));
      case COMPLETE:
        return Check(window_.Complete());
      case WAIT:
        return Check(window_.Wait());
      case TEST:
        return Take(window_.Test(), done);
      case LOCK:
        return Check(window_.Lock(action.exclusive ? LockType::kExclusive : LockType::kShared,
                                  target, assertions));
      case UNLOCK:
        return Check(window_.Unlock(target));
      case LOCK_ALL:
        return Check(window_.LockAll(assertions));
      case UNLOCK_ALL:
        return Check(window_.UnlockAll());
      case FLUSH:
        return Check(window_.Flush(target));
      case FLUSH_ALL:
        return Check(window_.FlushAll());
      case FLUSH_LOCAL:
        return Check(window_.FlushLocal(target));
      case FLUSH_LOCAL_ALL:
        return Check(window_.FlushLocalAll());
      case FLUSH_THREAD:
        return Check(window_.FlushThread(target));
      case FLUSH_THREAD_ALL:
        return Check(window_.FlushThreadAll());
      case WAIT_COUNTER:
        return Check(window_.WaitCounter(*action.counter, static_cast<uint64_t>(action.count)));
      case TEST_COUNTER:
        return Take(window_.TestCounter(*action.counter, static_cast<uint64_t>(action.count)),
                    done);
      case RESET_COUNTER: {
        const absl::StatusOr<uint64_t> held = window_.ResetCounter(*action.counter);
        return CheckReset(action, Check(held.status()), static_cast<int64_t>(held.value_or(0)));
      }
      default:
        return Check(window_.Sync());
    }
  }

  Outcome WaitUntil(const Transfer& cell) override {
    const auto size = static_cast<size_t>(SizeOf(cell.type));
    return Check(window_.WaitUntil(cell.displacement, size, [&](const void* value) {
      return std::memcmp(value, cell.origin, size) == 0;
    }));
  }

  Outcome Attach(Segment segment) override {
    return Check(window_.Attach(segment.base, segment.bytes));
  }
  Outcome Detach(char* base) override { return Check(window_.Detach(base)); }

  Outcome Query(int rank, Segment& segment) override {
    const absl::StatusOr<osc::Segment> found = window_.SharedQuery(map_(rank));
    if (found.ok()) segment = {static_cast<char*>(found->base), found->size};
    return Check(found.status());
  }

  Outcome Free() override {
    const absl::Status status = window_.Free();
    return Check(status.ok() && allocated_ != nullptr ? FreeMemory(allocated_) : status);
  }

 private:
  absl::Status PostOrStart(const Action& action, Assertions assertions) {
    const auto call = [&](const auto& peers) {
      return action.call == POST ? window_.Post(peers, assertions)
                                 : window_.Start(peers, assertions);
    };
    if (!map_.backwards) return call(action.peers);
    OSC_ASSIGN_OR_RETURN(const Group group, world_.Subgroup(action.peers));
    return call(group);
  }

  absl::Status Issue(const Transfer& t, Request* request) {
    const auto type = static_cast<ElementType>(t.type - Type_MIN);
    const auto op = static_cast<Op>(t.op - Operator_MIN);
    const int rank = map_(t.target);
    if (t.call == FETCH_AND_OP)
      return window_.FetchAndOp(t.origin, t.result, type, rank, t.displacement, op);
    if (t.call == COMPARE_AND_SWAP)
      return window_.CompareAndSwap(t.origin, t.compare, t.result, type, rank, t.displacement);
    // Plain element types take the faster forms; the DERIVED layout is the same data without them.
    if ((t.call == PUT || !t.counter) && t.local.constructors.empty() &&
        t.remote.constructors.empty() && t.local.repetitions == t.remote.repetitions) {
      const size_t size = static_cast<size_t>(t.local.repetitions) * osc::SizeOf(type);
      if (t.call == PUT && t.counter)
        return window_.PutBytesNotify(t.origin, size, rank, t.displacement, *t.counter);
      if (t.call == PUT) return window_.PutBytes(t.origin, size, rank, t.displacement);
      if (t.call == GET) return window_.GetBytes(t.result, size, rank, t.displacement);
      if (t.call == ACCUMULATE && t.local.repetitions == 1)
        return window_.AccumulateOne(t.origin, type, rank, t.displacement, op);
    }

    OSC_ASSIGN_OR_RETURN(const Layout local, ToOsc(type, t.local));
    OSC_ASSIGN_OR_RETURN(const Layout remote, ToOsc(type, t.remote));
    const Origin origin = {t.origin, t.origin == nullptr ? 0 : t.local.repetitions, local};
    const Result result = {t.result, t.local.repetitions, local};
    const Target target = {rank, t.displacement, t.remote.repetitions, remote};
    if (t.counter) {
      return t.call == PUT   ? window_.PutNotify(origin, target, *t.counter)
             : t.call == GET ? window_.GetNotify(result, target, *t.counter)
             : t.call == ACCUMULATE
                 ? window_.AccumulateNotify(origin, target, op, *t.counter)
                 : window_.GetAccumulateNotify(origin, result, target, op, *t.counter);
    }
    switch (Plain(t.call)) {
      case PUT:
        return window_.Put(origin, target, request);
      case GET:
        return window_.Get(result, target, request);
      case ACCUMULATE:
        return window_.Accumulate(origin, target, op, request);
      default:
        return window_.GetAccumulate(origin, result, target, op, request);
    }
  }

  UntypedWindow window_;
  void* allocated_;
  const World& world_;
  RankMap map_;
};

class OscBackend : public Backend {
 public:
  explicit OscBackend(World world) : world_(std::move(world)) {}

  int rank() const override { return world_.rank(); }
  Outcome Barrier() override { return Check(world_.Barrier()); }
  Outcome AllGather(int64_t mine, std::vector<int64_t>& all) override {
    return Take(world_.AllGather(mine), all);
  }

  std::string ExportOrder() override { return osc::ExportOrder(); }
  Outcome ImportOrder(const std::string& token) override { return Check(osc::ImportOrder(token)); }

  Outcome Create(const WindowPlan& plan, int unit, Segment& memory,
                 std::unique_ptr<BackendWindow>& window) override {
    Hints hints;
    for (const Window::Hint& hint : plan.description->hints()) hints[hint.key()] = hint.value();
    void* allocated = nullptr;
    if (plan.flavour == Flavour::ALLOC_MEM) {
      const auto hint = hints.find("mpi_minimum_memory_alignment");
      const size_t alignment =
          hint == hints.end() ? 1 : std::strtoull(hint->second.c_str(), nullptr, 10);
      Outcome outcome =
          Take(AllocateMemory(static_cast<size_t>(memory.bytes), alignment), allocated);
      if (!outcome.ok()) return outcome;
      memory.base = static_cast<char*>(allocated);
    }
    const RankMap map = {world_.size(), plan.description->backwards(), osc::kProcNull};
    absl::StatusOr<UntypedWindow> made = Make(map, plan.flavour, memory, unit, hints);
    if (!made.ok()) return Check(made.status());
    if (plan.flavour != Flavour::DYNAMIC) memory.base = static_cast<char*>(made->local().base);
    window = std::make_unique<OscWindow>(*std::move(made), allocated, world_, map);
    return {};
  }

 private:
  absl::StatusOr<UntypedWindow> Make(RankMap map, Flavour::Enum flavour, Segment memory, int unit,
                                     const Hints& hints) const {
    Group group = world_;
    if (map.backwards) {
      std::vector<int> members(static_cast<size_t>(map.ranks));
      std::iota(members.rbegin(), members.rend(), 0);
      OSC_ASSIGN_OR_RETURN(group, world_.Subgroup(members));
    }
    switch (flavour) {
      case Flavour::ALLOCATE:
        return UntypedWindow::Allocate(group, memory.bytes, unit, hints);
      case Flavour::SHARED:
        return UntypedWindow::AllocateShared(group, memory.bytes, unit, hints);
      case Flavour::DYNAMIC:
        return UntypedWindow::CreateDynamic(group, hints);
      default:
        return UntypedWindow::Create(group, memory.base, memory.bytes, unit, hints);
    }
  }

  World world_;
};

}  // namespace

int WithOscBackend(const std::function<int(Backend&)>& use) {
  absl::StatusOr<World> world = World::Join();
  if (!world.ok()) {
    std::cerr << "testee: " << world.status().message() << "\n";
    return EXIT_FAILURE;
  }
  OscBackend backend(*std::move(world));
  return use(backend);
}

}  // namespace osc::conformance
