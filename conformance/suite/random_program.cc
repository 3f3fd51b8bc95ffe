#include "conformance/suite/random_program.h"

#include <algorithm>
#include <initializer_list>
#include <string>
#include <utility>
#include <vector>

#include "conformance/model/elements.h"
#include "conformance/model/plan.h"

namespace osc::conformance {
namespace {

// Each rank's window is cut into slots. For one phase a slot has one use, which rules out races.
constexpr int kSlots = 4;
constexpr int kWindows = 2;

struct Transfer {
  int origin;
  int target;
  Step step;
};

class Generator {
 public:
  explicit Generator(uint64_t seed) : state_(Scramble(seed)) {
    case_.set_name("random/" + std::to_string(seed) + "-seed");
    case_.set_rule("A race-free program has the outcome of running its steps in sequence.");
    case_.set_tag(STANDARD);
  }

  Case Run() {
    ranks_ = Pick({1, 2, 2, 3, 3, 4, 4, 8});
    case_.mutable_parameters()->set_ranks(ranks_);
    max_count_ = Pick({3, 9, 40, 40, 700, ranks_ <= 3 ? 9000 : 100});
    const bool shared = Below(8) == 0;
    for (int i = 0; i < kWindows; ++i) {
      Window& window = *case_.add_windows();
      window.set_size(std::to_string(kSlots * 3 * max_count_));
      window.set_type(Pick({UINT8, UINT16, UINT32, UINT64}));
      window.set_flavour(shared ? Flavour::SHARED
                                : Pick({Flavour::ALLOCATE, Flavour::CREATE, Flavour::ALLOC_MEM,
                                        Flavour::DYNAMIC}));
    }
    if (shared && ranks_ > 1) {
      Case::Skip& skip = *case_.add_skips();
      skip.set_transport("mixed");
      skip.set_reason("Shared windows cannot span hosts.");
    }
    for (int phases = 3 + Below(4); phases > 0; --phases) {
      window_ = static_cast<uint32_t>(Below(kWindows));
      const int kind = Below(4);
      kind == 0 ? AddFences() : kind == 1 ? AddPscw() : AddPassive();
    }
    for (window_ = 0; window_ < kWindows; ++window_) AddCheck();
    return case_;
  }

 private:
  int Below(int bound) {
    state_ = Scramble(state_);
    return static_cast<int>(state_ % static_cast<uint64_t>(bound));
  }

  template <typename T>
  T Pick(std::initializer_list<T> choices) {
    return choices.begin()[Below(static_cast<int>(choices.size()))];
  }

  Step& Add(Call call, int rank = -1, int target = -1) {
    Step& step = *case_.add_steps();
    step.set_call(call);
    if (window_ != 0) step.set_window(window_);
    if (rank >= 0) step.set_when("rank == " + std::to_string(rank));
    if (target >= 0) step.set_target(std::to_string(target));
    return step;
  }

  Transfer Make(Call call, int origin, int target, int slot, bool requests) {
    Step step;
    const bool single = call == FETCH_AND_OP || call == COMPARE_AND_SWAP;
    step.set_call(requests && !single && Below(3) == 0 ? static_cast<Call>(call - PUT + RPUT)
                                                       : call);
    step.set_offset(std::to_string(slot * 3 * max_count_));
    if (!single) {
      step.set_count(std::to_string(Below(max_count_ + 1)));
      if (Below(2) == 0)
        step.set_origin_layout(static_cast<Arrangement>(1 + Below(Arrangement_MAX)));
      if (Below(2) == 0)
        step.set_target_layout(static_cast<Arrangement>(1 + Below(Arrangement_MAX)));
    }
    return {origin, target, step};
  }

  void UseSlot(int target, int slot, bool requests, std::vector<Transfer>& transfers) {
    const int use = Below(6), owner = Below(ranks_);
    const Operator op = Pick({SUM, PRODUCT, MINIMUM, MAXIMUM, BIT_AND, BIT_OR, BIT_XOR});
    if (use == 0) transfers.push_back(Make(PUT, owner, target, slot, requests));
    if (use == 1) transfers.push_back(Make(COMPARE_AND_SWAP, owner, target, slot, requests));
    for (int i = 1 + Below(3); use >= 2 && use <= 4 && i > 0; --i) {
      if (use == 2) {
        transfers.push_back(Make(GET, Below(ranks_), target, slot, requests));
        continue;
      }
      // Any ranks with one commutative operator, or one rank in program order.
      const Call call = use == 3 ? ACCUMULATE : Pick({ACCUMULATE, GET_ACCUMULATE, FETCH_AND_OP});
      transfers.push_back(Make(call, use == 3 ? Below(ranks_) : owner, target, slot, requests));
      transfers.back().step.set_op(call != ACCUMULATE && Below(4) == 0 ? NO_OP : op);
    }
  }

  std::vector<Transfer> MakeTransfers(bool requests) {
    std::vector<Transfer> transfers;
    for (int target = 0; target < ranks_; ++target) {
      for (int slot = 0; slot < kSlots; ++slot) UseSlot(target, slot, requests, transfers);
    }
    for (size_t i = transfers.size(); i > 1; --i) {
      std::swap(transfers[i - 1], transfers[static_cast<size_t>(Below(static_cast<int>(i)))]);
    }
    return transfers;
  }

  void AddTransfer(const Transfer& transfer) {
    Add(transfer.step.call(), transfer.origin, transfer.target).MergeFrom(transfer.step);
  }

  void AddFences() {
    Add(FENCE);
    for (int epochs = 1 + Below(3); epochs > 0; --epochs) {
      for (const Transfer& transfer : MakeTransfers(false)) AddTransfer(transfer);
      Step& fence = Add(FENCE);
      if (epochs == 1) fence.add_assertions(NOSUCCEED);
    }
    Add(BARRIER);
  }

  void AddPscw() {
    for (int epochs = 1 + Below(3); epochs > 0; --epochs) {
      const std::vector<Transfer> transfers = MakeTransfers(false);
      for (const Call call : {POST, START}) {
        for (int rank = 0; rank < ranks_; ++rank) {
          std::string peers = "0";
          for (int peer = 0; peer < ranks_; ++peer) {
            const auto links = [&](const Transfer& transfer) {
              return std::pair(transfer.origin, transfer.target) ==
                     (call == POST ? std::pair(peer, rank) : std::pair(rank, peer));
            };
            if (std::any_of(transfers.begin(), transfers.end(), links))
              peers += " || peer == " + std::to_string(peer);
          }
          Add(call, rank).set_peers(peers);
        }
      }
      for (const Transfer& transfer : transfers) AddTransfer(transfer);
      Add(COMPLETE);
      Add(Pick({WAIT, TEST}));
    }
    Add(BARRIER);
  }

  // Each rank either takes lock-all or holds one lock at a time. Exclusive locks are left out where
  // any rank takes lock-all, whose order of acquisition is the library's to choose.
  void AddPassive() {
    const std::vector<Transfer> transfers = MakeTransfers(true);
    const bool exclusive = Below(2) == 0;
    for (int rank = 0; rank < ranks_; ++rank) {
      const bool all = !exclusive && Below(3) != 0;
      if (all) Add(LOCK_ALL, rank);
      for (const Transfer& transfer : transfers) {
        if (transfer.origin != rank) continue;
        if (!all) Add(LOCK, rank, transfer.target).set_exclusive(exclusive && Below(2) == 0);
        AddTransfer(transfer);
        if (Below(3) == 0)
          Add(Pick({FLUSH, FLUSH_LOCAL, FLUSH_ALL, FLUSH_LOCAL_ALL}), rank, transfer.target);
        if (HasRequest(transfer.step.call()) && Below(2) == 0)
          Add(Pick({WAIT_REQUESTS, TEST_REQUESTS}), rank);
        if (!all) Add(UNLOCK, rank, transfer.target);
      }
      if (all) Add(UNLOCK_ALL, rank);
    }
    Add(WAIT_REQUESTS);
    Add(BARRIER);
    if (Below(2) == 0) AddCheck();
  }

  void AddCheck() {
    for (const Call call : {LOCK, CHECK, UNLOCK, BARRIER}) Add(call);
  }

  uint64_t state_;
  Case case_;
  int ranks_ = 0;
  int max_count_ = 0;
  uint32_t window_ = 0;
};

}  // namespace

Case RandomProgram(uint64_t seed) { return Generator(seed).Run(); }

}  // namespace osc::conformance
