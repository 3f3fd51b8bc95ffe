#include "reliability/workload.h"

#include <algorithm>
#include <cinttypes>
#include <cstdio>
#include <cstdlib>
#include <utility>

namespace osc::reliability {
namespace {

constexpr int kEpochsPerRound = 4;
constexpr size_t kCell = sizeof(int64_t);
constexpr int64_t kOne = 1;

size_t BlockOf(const Workload::Options& options) {
  // One piece at most, since only that much of an accumulate is atomic as a whole.
  constexpr std::array<size_t, 4> kSmall = {1, 2, 300, 2000};
  // Around the sizes at which transfers change their path.
  constexpr std::array<size_t, 4> kLarge = {2100, 4200, 20'000, 70'000};
  return (options.scenario == Scenario::kTransfer ? kLarge : kSmall)[options.seed % 4];
}

std::span<int64_t> CellsOf(const UntypedWindow& window) {
  const Segment local = window.local();
  return {static_cast<int64_t*>(local.base), static_cast<size_t>(local.size) / kCell};
}

}  // namespace

void ExpectValue(const char* what, int64_t found, int64_t expected) {
  if (found == expected) return;
  std::fprintf(stderr, "wrong value: %s is %" PRId64 ", not %" PRId64 "\n", what, found, expected);
  std::_Exit(kWrongValueStatus);
}

Workload::Workload(const Group& group, const Options& options)
    : group_(group),
      options_(options),
      random_(options.seed * 1000 + static_cast<uint64_t>(group.rank())),
      block_(BlockOf(options)),
      own_(std::max(2 * block_, static_cast<size_t>(group.size()) + 1)),
      outgoing_(block_, 1),
      fetched_(block_),
      least_(static_cast<size_t>(group.size())),
      increments_(least_) {}

absl::StatusOr<UntypedWindow> Workload::MakeWindow(std::span<int64_t> own) const {
  const auto bytes = static_cast<int64_t>(own.size_bytes());
  auto window = options_.flavor == Flavor::kCreate
                    ? UntypedWindow::Create(group_, own.data(), bytes, kCell)
                    : UntypedWindow::Allocate(group_, bytes, kCell);
  if (window.ok()) std::ranges::fill(CellsOf(*window), 0);
  return window;
}

absl::StatusOr<std::unique_ptr<Workload>> Workload::Make(const Group& group,
                                                         const Options& options) {
  auto workload = std::make_unique<Workload>(group, options);
  OSC_ASSIGN_OR_RETURN(workload->window_, workload->MakeWindow(workload->own_));
  OSC_RETURN_IF_ERROR(group.Barrier());
  return workload;
}

absl::Status Workload::Round() {
  ++round_;
  switch (options_.scenario) {
    case Scenario::kLock:
      for (int epoch = 0; epoch < kEpochsPerRound; ++epoch) {
        const uint64_t choice = random_() % 4;
        choice < 2 ? IncrementUnderLock(AnyRank()) : ReadUnderLock(AnyRank(), choice == 2);
      }
      // Whatever a dead rank has left behind on any lock is met.
      for (int target = 0; target < group_.size(); ++target) IncrementUnderLock(target);
      break;
    case Scenario::kAccumulate:
      Accumulate();
      break;
    case Scenario::kFence:
      Exchange(*window_, round_ - 1);
      break;
    case Scenario::kPscw:
      ExchangeWithNeighbors();
      break;
    case Scenario::kCreation:
      ExchangeInNewWindow();
      break;
    case Scenario::kTransfer:
      Transfer();
      break;
  }
  return std::exchange(status_, absl::OkStatus());
}

void Workload::CheckBlock(int target) {
  for (const int64_t cell : fetched_) ExpectValue("a cell of a block", cell, fetched_[0]);
  int64_t& least = least_[static_cast<size_t>(target)];
  ExpectValue("a counter", fetched_[0], std::max(fetched_[0], least));
  least = fetched_[0];
}

void Workload::IncrementUnderLock(int target) {
  UntypedWindow& window = *window_;
  if (!status_.ok() || !Do([&] { return window.Lock(LockType::kExclusive, target); })) return;
  if (Do([&] { return window.GetBytes(fetched_.data(), block_ * kCell, target, 0); }) &&
      Do([&] { return window.Flush(target); })) {
    CheckBlock(target);
    std::ranges::fill(outgoing_, ++least_[static_cast<size_t>(target)]);
    // In two steps, so that a death between them leaves the block torn.
    const size_t half = block_ / 2;
    Do([&] { return window.PutBytes(outgoing_.data(), half * kCell, target, 0); });
    Do([&] { return window.Flush(target); });
    Do([&] {
      return window.PutBytes(outgoing_.data(), (block_ - half) * kCell, target,
                             static_cast<int64_t>(half));
    });
    ++increments_[static_cast<size_t>(target)];
  }
  Do([&] { return window.Unlock(target); });
}

void Workload::ReadUnderLock(int target, bool lock_all) {
  UntypedWindow& window = *window_;
  const auto lock = [&] {
    return lock_all ? window.LockAll() : window.Lock(LockType::kShared, target);
  };
  if (!status_.ok() || !Do(lock)) return;
  Do([&] { return window.GetBytes(fetched_.data(), block_ * kCell, target, 0); });
  if (Do([&] { return lock_all ? window.UnlockAll() : window.Unlock(target); })) CheckBlock(target);
}

void Workload::Accumulate() {
  UntypedWindow& window = *window_;
  const Layout cell = Layout::Of<int64_t>();
  const auto count = static_cast<int64_t>(block_);
  if (!Do([&] { return window.LockAll(); })) return;
  for (int step = 0; step < kEpochsPerRound + group_.size() && status_.ok(); ++step) {
    const int target = step < group_.size() ? step : AnyRank();
    const bool fetches = random_() % 2 == 0;
    const Origin ones = {outgoing_.data(), count, cell};
    const Target block = {target, 0, count, cell};
    Do([&] {
      return fetches ? window.GetAccumulate(ones, {fetched_.data(), count, cell}, block, Op::kSum)
                     : window.Accumulate(ones, block, Op::kSum);
    });
    if (fetches && Do([&] { return window.Flush(target); })) CheckBlock(target);
    // One that failed may not have been applied.
    if (status_.ok()) ++least_[static_cast<size_t>(target)];
    ++increments_[static_cast<size_t>(target)];
  }
  if (!Do([&] { return window.UnlockAll(); })) std::ranges::fill(least_, 0);
}

// Cell r gets rank r's round, and the cell after those counts all ranks' rounds.
void Workload::Exchange(UntypedWindow& window, int64_t earlier_rounds) {
  const int size = group_.size();
  Do([&] { return window.Fence(); });
  for (int target = 0; target < size && status_.ok(); ++target) {
    Do([&] { return window.PutBytes(&round_, kCell, target, group_.rank()); });
    Do([&] { return window.AccumulateOne(&kOne, ElementType::kInt64, target, size, Op::kSum); });
  }
  if (!Do([&] { return window.Fence(); })) return;
  const auto cells = CellsOf(window).first(static_cast<size_t>(size) + 1);
  for (const int64_t cell : cells.first(cells.size() - 1)) ExpectValue("a put", cell, round_);
  ExpectValue("a sum", cells.back(), (earlier_rounds + 1) * size);
}

void Workload::ExchangeWithNeighbors() {
  UntypedWindow& window = *window_;
  const int size = group_.size();
  std::vector<int> neighbors = {(group_.rank() + 1) % size};
  if (size > 2) neighbors.push_back((group_.rank() + size - 1) % size);
  Do([&] { return window.Post(neighbors); });
  Do([&] { return window.Start(neighbors); });
  for (const int target : neighbors) {
    Do([&] { return window.PutBytes(&round_, kCell, target, group_.rank()); });
  }
  Do([&] { return window.Complete(); });
  if (!Do([&] { return window.Wait(); })) return;
  for (const int origin : neighbors) {
    ExpectValue("a neighbour's put", CellsOf(window)[static_cast<size_t>(origin)], round_);
  }
}

void Workload::ExchangeInNewWindow() {
  std::vector<int64_t> own(static_cast<size_t>(group_.size()) + 1);
  absl::StatusOr<UntypedWindow> window;
  if (!Do([&] { return (window = MakeWindow(own)).status(); })) return;
  Exchange(*window, 0);
  Do([&] { return window->Free(); });
}

// Each rank alone uses its right neighbour's memory.
void Workload::Transfer() {
  UntypedWindow& window = *window_;
  const int target = (group_.rank() + 1) % group_.size();
  const Layout cell = Layout::Of<int64_t>();
  const auto count = static_cast<int64_t>(block_);
  const Layout spread = *Layout::Strided(count, 1, random_() % 3 == 0 ? 2 : 1, cell);
  for (size_t i = 0; i < block_; ++i) outgoing_[i] = round_ * count + static_cast<int64_t>(i);
  if (!Do([&] { return window.Lock(LockType::kShared, target); })) return;
  Do([&] { return window.Put({outgoing_.data(), count, cell}, {target, 0, 1, spread}); });
  Do([&] { return window.Flush(target); });
  Do([&] { return window.Get({fetched_.data(), count, cell}, {target, 0, 1, spread}); });
  if (!Do([&] { return window.Unlock(target); })) return;
  for (size_t i = 0; i < block_; ++i) ExpectValue("a cell read back", fetched_[i], outgoing_[i]);
}

absl::Status Workload::Audit() {
  if (options_.scenario != Scenario::kLock && options_.scenario != Scenario::kAccumulate) {
    return absl::OkStatus();
  }
  int64_t expected = 0;
  for (int target = 0; target < group_.size(); ++target) {
    OSC_ASSIGN_OR_RETURN(const auto all,
                         group_.AllGather(increments_[static_cast<size_t>(target)]));
    if (target != group_.rank()) continue;
    for (const int64_t increments : all) expected += increments;
  }
  ReadUnderLock(group_.rank(), /*lock_all=*/false);
  if (status_.ok()) ExpectValue("the total", fetched_[0], expected);
  return std::exchange(status_, absl::OkStatus());
}

}  // namespace osc::reliability
