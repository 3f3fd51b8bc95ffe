// Rounds of communication that check their own results, also when a rank dies in the middle.
//
//   OSC_ASSIGN_OR_RETURN(auto workload, Workload::Make(group, {Scenario::kLock, Flavor::kCreate}));
//   for (int round = 0; round < 10; ++round) OSC_RETURN_IF_ERROR(workload->Round());
//   OSC_RETURN_IF_ERROR(workload->Audit());
//   return workload->Free();
//
// A wrong value ends the process with kWrongValueStatus, so that no error can hide it.
#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <random>
#include <span>
#include <vector>

#include "osc/osc.h"

namespace osc::reliability {

inline constexpr int kWrongValueStatus = 3;
void ExpectValue(const char* what, int64_t found, int64_t expected);

enum class Scenario : uint8_t { kLock, kAccumulate, kFence, kPscw, kCreation, kTransfer };
inline constexpr std::array kScenarioNames = {"lock", "accumulate", "fence",
                                              "pscw", "creation",   "transfer"};

class Workload {
 public:
  struct Options {
    Scenario scenario;
    // kAllocate or kCreate.
    Flavor flavor;
    // Equal on all ranks.
    uint64_t seed = 0;
    // Runs just before each call of the library.
    std::function<void()> before_call = [] {};
  };

  // All but the constructor are collective.
  static absl::StatusOr<std::unique_ptr<Workload>> Make(const Group& group, const Options& options);
  Workload(const Group& group, const Options& options);

  // Returns the first error, but closes its epochs all the same.
  absl::Status Round();
  // After rounds that all succeeded: checks that no update was lost or applied twice.
  absl::Status Audit();
  absl::Status Free() { return window_->Free(); }

 private:
  template <typename Call>
  bool Do(Call call) {
    options_.before_call();
    status_.Update(call());
    return status_.ok();
  }
  absl::StatusOr<UntypedWindow> MakeWindow(std::span<int64_t> own) const;
  int AnyRank() { return static_cast<int>(random_() % static_cast<uint64_t>(group_.size())); }

  void IncrementUnderLock(int target);
  void ReadUnderLock(int target, bool lock_all);
  void Accumulate();
  void Exchange(UntypedWindow& window, int64_t earlier_rounds);
  void ExchangeWithNeighbors();
  void ExchangeInNewWindow();
  void Transfer();
  // The block that was fetched from `target` is whole, and no older than the last one.
  void CheckBlock(int target);

  const Group group_;
  const Options options_;
  std::mt19937_64 random_;
  // Cells that the scenario moves at once.
  const size_t block_;
  std::vector<int64_t> own_;
  std::vector<int64_t> outgoing_;
  std::vector<int64_t> fetched_;
  // For each target: the least value that it can hold by now, and this rank's increments.
  std::vector<int64_t> least_;
  std::vector<int64_t> increments_;
  int64_t round_ = 0;
  absl::Status status_;
  std::optional<UntypedWindow> window_;
};

}  // namespace osc::reliability
