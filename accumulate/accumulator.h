// Atomic updates of window memory. The origin runs them on memory that it can reach, and the
// target's handler runs them otherwise; both take the same stripes and call the same kernels.
#pragma once

#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <span>

#include "absl/status/status.h"
#include "accumulate/element.h"
#include "accumulate/kernels.h"
#include "accumulate/stripes.h"
#include "transport/copy.h"
#include "transport/port.h"

namespace osc::accumulate {

// A legal operator and type, or with `compare` a compare-and-swap of one element.
struct Update {
  Op op;
  ElementType type;
  const std::byte* compare = nullptr;
};

// Updates one element, whose stripe the caller holds. `result` may be null, or be the source.
[[gnu::always_inline]] inline void UpdateOne(const Update& update, std::byte* target,
                                             const std::byte* source, std::byte* result) {
  const size_t size = SizeOf(update.type);
  std::array<std::byte, SizeOf(ElementType::kComplexLongDouble)> old;
  if (result != nullptr) transport::CopyBytes(old.data(), target, size);
  if (update.compare == nullptr) {
    ReduceOne(update.op, update.type, target, source);
  } else if (std::memcmp(target, update.compare, size) == 0) {
    transport::CopyBytes(target, source, size);
  }
  if (result != nullptr) transport::CopyBytes(result, old.data(), size);
}

// The same for a run of `size` bytes.
[[gnu::always_inline]] inline void UpdateRun(const Update& update, std::byte* target, size_t size,
                                             const std::byte* source, std::byte* result) {
  if (size == SizeOf(update.type)) return UpdateOne(update, target, source, result);
  if (result != nullptr) transport::CopyBytes(result, target, size);
  Reduce(update.op, update.type, target, source, size >> std::countr_zero(SizeOf(update.type)));
}

// The stripes that a place needs.
Stripes::Set StripesFor(const transport::Place& place);
// Updates a place whose stripes the caller holds. `source` and `result` are packed.
void UpdatePiece(const Update& update, std::byte* window, const transport::Place& place,
                 const std::byte* source, std::byte* result);

// The header of a request for an update without `compare`.
inline transport::Record RecordFor(const Update& update) {
  return {.kind = transport::Kind::kAccumulate,
          .a = static_cast<uint8_t>(update.type),
          .b = static_cast<uint8_t>(update.op)};
}

class Accumulator final : private transport::Handler {
 public:
  // The stripes lie `offset` bytes into each control block.
  Accumulator(transport::Port& port, size_t offset);

  Stripes* StripesOf(int rank) const {
    if (port_.nic_domain()) return &Stripes::Barred();
    return reinterpret_cast<Stripes*>(port_.member(rank).control + offset_);
  }

  // `source` is null for kNoOp, and `result` if nothing is fetched. All patterns hold whole
  // elements. For memory that this process can reach; the caller must not hold the engine's lock.
  absl::Status Apply(int rank, const Update& update, const transport::Access& target,
                     const transport::Source* source, const transport::Destination* result);
  // The same through the rank's handler or, in the NIC's domain, for any rank through the NIC.
  // Under the engine's lock.
  absl::Status Send(int rank, const Update& update, const transport::Access& target,
                    const transport::Source* source, const transport::Destination* result);

 private:
  bool Handle(transport::Server& server, const transport::Record& record,
              std::span<const std::byte> body) override;
  bool HandleSeries(transport::Server& server, const transport::Record& record,
                    std::span<const std::byte> body, const Update& update);
  // Fails the window if a holder has died.
  bool TryLockOwn(Stripes::Set set);
  absl::Status AwaitStripes(Stripes& stripes, Stripes::Set set, int holder);

  transport::Port& port_;
  const size_t offset_;
};

}  // namespace osc::accumulate
