#include "conformance/faults/faulty_backend.h"

#include <unistd.h>

#include <cstdlib>
#include <list>
#include <map>
#include <string>
#include <utility>

#include "conformance/model/elements.h"

namespace osc::conformance {
namespace {

using Request = std::unique_ptr<BackendRequest>;

// Passes everything on. Each fault overrides one part.
class Wrapper : public BackendWindow {
 public:
  Outcome Start(const Transfer& transfer, Request& request) override {
    return inner_->Start(Alter(transfer), request);
  }
  Outcome Synchronize(const Action& action, bool& done) override {
    return inner_->Synchronize(action, done);
  }
  Outcome WaitUntil(const Transfer& cell) override { return inner_->WaitUntil(cell); }
  Outcome Attach(Segment segment) override { return inner_->Attach(segment); }
  Outcome Detach(char* base) override { return inner_->Detach(base); }
  Outcome Query(int rank, Segment& segment) override { return inner_->Query(rank, segment); }
  Outcome Free() override { return inner_->Free(); }

  void Wrap(std::unique_ptr<BackendWindow> inner) { inner_ = std::move(inner); }

 protected:
  virtual Transfer Alter(Transfer transfer) { return transfer; }

  Outcome Flush(int target) {
    Action flush;
    flush.call = FLUSH;
    flush.target = target;
    bool done = true;
    return inner_->Synchronize(flush, done);
  }

 private:
  std::unique_ptr<BackendWindow> inner_;
};

Datatype Packed(const Datatype& datatype) {
  return Arrange(CONTIGUOUS, std::ssize(Positions(datatype)));
}

void IgnoreTargetStride(Transfer& transfer) { transfer.remote = Packed(transfer.remote); }
void IgnoreOriginStride(Transfer& transfer) { transfer.local = Packed(transfer.local); }

void ReplaceThroughDerivedTypes(Transfer& transfer) {
  if (transfer.op == SUM && !transfer.remote.constructors.empty()) transfer.op = REPLACE;
}

void SwapAlways(Transfer& transfer) {
  if (transfer.call == COMPARE_AND_SWAP) transfer.call = FETCH_AND_OP;
}

void CompareAsSigned(Transfer& transfer) {
  if (transfer.type == UINT32) transfer.type = INT32;
}

void DropTheTail(Transfer& transfer) {
  const bool plain = transfer.local.constructors.empty() && transfer.remote.constructors.empty();
  if (plain && transfer.local.repetitions * SizeOf(transfer.type) > 65536) {
    transfer.remote.repetitions = --transfer.local.repetitions;
  }
}

template <void (*kChange)(Transfer&)>
class Altering : public Wrapper {
  Transfer Alter(Transfer transfer) override {
    kChange(transfer);
    return transfer;
  }
};

// Keeps copies of `kCall` transfers and starts them, last first, at `kRelease`.
template <Call kCall, Call kRelease>
class Holding : public Wrapper {
  Outcome Start(const Transfer& transfer, Request& request) override {
    if (transfer.call != kCall || !transfer.local.constructors.empty())
      return Wrapper::Start(transfer, request);
    const auto size = static_cast<size_t>(transfer.local.repetitions * SizeOf(transfer.type));
    held_.push_front(transfer);
    held_.front().origin = copies_.emplace_back(transfer.origin, size).data();
    return {};
  }

  Outcome Synchronize(const Action& action, bool& done) override {
    for (Request none; action.call == kRelease && !held_.empty(); held_.pop_front())
      Wrapper::Start(held_.front(), none);
    return Wrapper::Synchronize(action, done);
  }

  std::list<Transfer> held_;
  std::list<std::string> copies_;
};

// Fetch-and-op as a read, then a write.
class LosingUpdates : public Wrapper {
  Outcome Start(const Transfer& transfer, Request& request) override {
    if (transfer.call != FETCH_AND_OP) return Wrapper::Start(transfer, request);
    Transfer half = transfer;
    half.op = NO_OP;
    Wrapper::Start(half, request);
    Flush(transfer.target);
    std::string sum(transfer.result, static_cast<size_t>(SizeOf(transfer.type)));
    Combine(transfer.type, transfer.op, sum.data(), transfer.origin);
    usleep(1000);
    half.call = ACCUMULATE;
    half.op = REPLACE;
    half.origin = sum.data();
    Wrapper::Start(half, request);
    return Flush(transfer.target);
  }
};

class FetchingTheNewValue : public Wrapper {
  Outcome Start(const Transfer& transfer, Request& request) override {
    Transfer half = transfer;
    if (transfer.call == GET_ACCUMULATE && transfer.op != NO_OP) {
      half.call = ACCUMULATE;
      Wrapper::Start(half, request);
      half.call = GET_ACCUMULATE;
      half.op = NO_OP;
    }
    return Wrapper::Start(half, request);
  }
};

class GrantingTwice : public Wrapper {
  Outcome Synchronize(const Action& action, bool& done) override {
    Action shared = action;
    shared.exclusive = false;
    return Wrapper::Synchronize(shared, done);
  }
};

class SwallowingErrors : public Wrapper {
  Outcome Start(const Transfer& transfer, Request& request) override {
    Wrapper::Start(transfer, request);
    return {};
  }
};

class Leaking : public Wrapper {
  Outcome Free() override {
    leaked_.emplace_back(100, 'x');
    return Wrapper::Free();
  }

  static inline std::list<std::string> leaked_;
};

class Hanging : public Wrapper {
  Outcome Synchronize(const Action& action, bool& done) override {
    while (action.call == TEST) pause();
    return Wrapper::Synchronize(action, done);
  }
};

class Crashing : public Wrapper {
  Outcome Synchronize(const Action& action, bool& done) override {
    if (action.call == TEST) std::abort();
    return Wrapper::Synchronize(action, done);
  }
};

using Maker = std::unique_ptr<Wrapper> (*)();

template <typename Fault>
std::unique_ptr<Wrapper> Make() {
  return std::make_unique<Fault>();
}

class FaultyBackend : public Backend {
 public:
  FaultyBackend(Backend& sound, Maker make) : sound_(sound), make_(make) {}

  int rank() const override { return sound_.rank(); }
  Outcome Barrier() override { return sound_.Barrier(); }
  Outcome AllGather(int64_t mine, std::vector<int64_t>& all) override {
    return sound_.AllGather(mine, all);
  }

  Outcome Create(const WindowPlan& plan, int unit, Segment& memory,
                 std::unique_ptr<BackendWindow>& window) override {
    Outcome outcome = sound_.Create(plan, unit, memory, window);
    std::unique_ptr<Wrapper> wrapper = make_();
    wrapper->Wrap(std::move(window));
    window = std::move(wrapper);
    return outcome;
  }

 private:
  Backend& sound_;
  Maker make_;
};

}  // namespace

std::unique_ptr<Backend> PlantFault(std::string_view name, Backend& sound) {
  const std::map<std::string_view, Maker> faults = {
      {"none", Make<Wrapper>},
      {"early-flush", Make<Holding<PUT, UNLOCK_ALL>>},
      {"reordered-accumulates", Make<Holding<ACCUMULATE, FENCE>>},
      {"lost-update", Make<LosingUpdates>},
      {"fetches-new-value", Make<FetchingTheNewValue>},
      {"lock-granted-twice", Make<GrantingTwice>},
      {"ignored-target-stride", Make<Altering<IgnoreTargetStride>>},
      {"ignored-origin-stride", Make<Altering<IgnoreOriginStride>>},
      {"sum-replaces", Make<Altering<ReplaceThroughDerivedTypes>>},
      {"swap-always", Make<Altering<SwapAlways>>},
      {"signed-comparison", Make<Altering<CompareAsSigned>>},
      {"dropped-tail", Make<Altering<DropTheTail>>},
      {"swallowed-error", Make<SwallowingErrors>},
      {"leak", Make<Leaking>},
      {"hang", Make<Hanging>},
      {"crash", Make<Crashing>},
  };
  const auto fault = faults.find(name);
  return fault == faults.end() ? nullptr : std::make_unique<FaultyBackend>(sound, fault->second);
}

}  // namespace osc::conformance
