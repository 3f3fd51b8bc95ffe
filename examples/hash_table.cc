// A hash table spread over all ranks, which any rank reads and writes without the owner's help.
//
//   oscrun -n 4 hash_table
//
// A slot is a key and a count. A rank claims an empty slot with compare-and-swap, probes onwards if
// another key has it, and adds to the count atomically. All ranks count the same keys at once, and
// then each looks them all up.

#include <cstdint>
#include <iostream>
#include <utility>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "osc/osc.h"

namespace {

constexpr uint64_t kKeys = 500;
// In all. Half stay empty, so every probe ends.
constexpr uint64_t kSlots = 2 * kKeys;
constexpr uint64_t kEmpty = 0;

class Table {
 public:
  Table(osc::LockEpoch<uint64_t>& epoch, uint64_t ranks) : epoch_(epoch), ranks_(ranks) {}

  absl::Status Add(uint64_t key, uint64_t amount) {
    OSC_ASSIGN_OR_RETURN(const Slot slot, Probe(key, /*claim=*/key));
    epoch_.Accumulate(slot.rank, slot.index + 1, amount, osc::kSum);
    return absl::OkStatus();
  }

  // Zero for a key that was never added.
  absl::StatusOr<uint64_t> Count(uint64_t key) {
    OSC_ASSIGN_OR_RETURN(const Slot slot, Probe(key, /*claim=*/kEmpty));
    uint64_t count = 0;
    epoch_.FetchAndOp(slot.rank, slot.index + 1, 0, count, osc::kNoOp);
    OSC_RETURN_IF_ERROR(epoch_.Flush(slot.rank));
    return count;
  }

 private:
  struct Slot {
    int rank;
    size_t index;
  };

  // The key's slot, or else the first empty one, in which it leaves `claim`.
  absl::StatusOr<Slot> Probe(uint64_t key, uint64_t claim) {
    for (uint64_t at = (key * key * 0x9e3779b97f4a7c15) >> 32;; ++at) {
      const Slot slot = {static_cast<int>(at % kSlots % ranks_), 2 * (at % kSlots / ranks_)};
      uint64_t found = kEmpty;
      epoch_.CompareAndSwap(slot.rank, slot.index, kEmpty, claim, found);
      OSC_RETURN_IF_ERROR(epoch_.Flush(slot.rank));
      if (found == kEmpty || found == key) return slot;
    }
  }

  osc::LockEpoch<uint64_t>& epoch_;
  uint64_t ranks_;
};

absl::Status Run() {
  OSC_ASSIGN_OR_RETURN(const auto world, osc::World::Join());
  const auto ranks = static_cast<uint64_t>(world.size());
  OSC_ASSIGN_OR_RETURN(auto window,
                       osc::Window<uint64_t>::Allocate(world, 2 * (kSlots / ranks + 1)));
  for (uint64_t& word : window.local()) word = kEmpty;
  OSC_RETURN_IF_ERROR(world.Barrier());

  OSC_ASSIGN_OR_RETURN(auto epoch, window.LockAll());
  Table table(epoch, ranks);
  for (uint64_t key = 1; key <= kKeys; ++key) OSC_RETURN_IF_ERROR(table.Add(key, key));
  OSC_RETURN_IF_ERROR(epoch.FlushAll());
  OSC_RETURN_IF_ERROR(world.Barrier());

  for (uint64_t key = 1; key <= kKeys + 10; ++key) {
    OSC_ASSIGN_OR_RETURN(const uint64_t count, table.Count(key));
    if (count != (key <= kKeys ? key * ranks : 0)) return absl::InternalError("a count is wrong");
  }
  OSC_RETURN_IF_ERROR(std::move(epoch).Close());
  if (world.rank() == 0)
    std::cout << kKeys << " keys on " << ranks << " ranks: all counts match.\n";
  return std::move(window).Free();
}

}  // namespace

int main() {
  const absl::Status status = Run();
  if (!status.ok()) std::cerr << "hash_table: " << status.message() << "\n";
  return status.ok() ? 0 : 1;
}
