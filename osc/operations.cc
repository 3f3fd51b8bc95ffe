// UntypedWindow's operations: short paths for the usual cases, in front of the general one.
#include <optional>

#include "osc/operation.h"
#include "osc/untyped_window.h"
#include "transport/copy.h"

namespace osc {
namespace {

using accumulate::Update;
using transport::Access;
using transport::Destination;
using transport::Guard;
using transport::Pattern;
using transport::Source;

// The size of a side that is one run of bytes from its base, or else zero.
template <typename Side>
[[gnu::always_inline]] inline size_t DenseSize(const Side& side) {
  const transport::Shape& shape = side.layout.shape();
  Pattern run;
  const bool dense = shape.contiguous() && shape.data_begin() == 0 && side.count > 0 &&
                     Pattern::TryOf(shape, static_cast<uint64_t>(side.count), run);
  return dense ? run.size : 0;
}

// Whether a local side is the same run of the same elements as the target.
template <typename Side>
[[gnu::always_inline]] inline bool Mirrors(const Side& side, const Target& target, size_t size) {
  return side.data != nullptr && side.layout.element() == target.layout.element() &&
         DenseSize(side) == size;
}

// Whether `side` and `target` plainly hold the same amount of data, none of it before the target's
// displacement. If so, fills in their patterns.
template <typename Side>
[[gnu::always_inline]] inline bool Match(const Side& side, const Target& target, Pattern& here,
                                         Pattern& there) {
  return side.data != nullptr && side.count > 0 && target.count > 0 &&
         Pattern::TryOf(side.layout.shape(), static_cast<uint64_t>(side.count), here) &&
         Pattern::TryOf(target.layout.shape(), static_cast<uint64_t>(target.count), there) &&
         here.size == there.size && there.begin >= 0;
}

}  // namespace

// The usual case in a few instructions: one run, with legal buffers and operator. `record` is what
// a route would send. On false, Operation must deal with it, and finds the cause if there is one.
[[gnu::always_inline]] inline bool UntypedWindow::TryRun(transport::Record record,
                                                         const void* origin, void* result,
                                                         size_t size, int rank,
                                                         int64_t displacement, Request* request) {
  if (size == 0 || !state_->HasRank(rank)) return false;
  if (request != nullptr && (request->pending() || !state_->synchronizer.IsPassive(rank))) {
    return false;
  }
  std::byte* const at = Reach(rank, displacement, size);
  if (at == nullptr) {
    if (!TryQueue(record, origin, result, size, rank, displacement, request)) return false;
  } else if (record.kind == transport::Kind::kAccumulate) {
    const Update update = {static_cast<Op>(record.b), static_cast<ElementType>(record.a)};
    if (!state_->lane(rank).TryUpdateRun(update, at, size, origin, result)) return false;
  } else if (record.kind == transport::Kind::kPut) {
    transport::CopyBytes(at, origin, size);
  } else {
    transport::CopyBytes(result, at, size);
  }
  if (request != nullptr) request->Begin(rank);
  return true;
}

[[gnu::always_inline]] inline bool UntypedWindow::TryQueue(transport::Record record,
                                                           const void* origin, void* result,
                                                           size_t size, int rank,
                                                           int64_t displacement, Request* request) {
  internal::WindowState& state = *state_;
  transport::Port& port = state.port;
  const transport::Member& member = port.member(rank);
  if (!state.lane(rank).queues || !state.synchronizer.MayAccess(rank)) return false;
  auto offset = static_cast<uint64_t>(displacement);
  if (port.flavor() != Flavor::kDynamic &&
      (__builtin_mul_overflow(offset, member.disp_unit, &offset) || offset > member.size ||
       size > member.size - offset)) {
    return false;
  }
  const Guard guard(port.engine());
  state.synchronizer.Touch(rank);
  transport::Route& route = port.RouteTo(rank);
  const uint64_t since = route.load();
  if (!route.TryTransfer(record, offset, size, origin, result)) return false;
  state.synchronizer.NoteOperation(rank);
  if (request != nullptr && result != nullptr) {
    request->Follow(state_, route.ReplyTicket(since));
  }
  return true;
}

// Whether this CPU may update all of `access.pattern` now. If so, fills in the rest of `access`.
[[gnu::always_inline]] inline bool UntypedWindow::MayUpdateHere(const Target& target,
                                                                Access& access) const {
  const std::byte* const base =
      Reach(target.rank, target.displacement, static_cast<size_t>(access.pattern.end));
  if (base == nullptr || state_->port.nic_domain()) return false;
  access.offset = static_cast<uint64_t>(base - state_->lane(target.rank).base);
  access.size = access.pattern.size;
  return true;
}

absl::Status UntypedWindow::Put(const Origin& origin, const Target& target, Request* request) {
  if (const size_t size = DenseSize(target);
      origin.data != nullptr && size == DenseSize(origin) &&
      TryRun({transport::Kind::kPut}, origin.data, nullptr, size, target.rank, target.displacement,
             request)) {
    return absl::OkStatus();
  }
  if (Pattern here, there; request == nullptr && Match(origin, target, here, there)) {
    if (std::byte* base = Reach(target.rank, target.displacement, static_cast<size_t>(there.end))) {
      Copy(there, base, here, static_cast<const std::byte*>(origin.data));
      return absl::OkStatus();
    }
  }
  return Operation(*this, "Put", target.rank, request).Run(&origin, nullptr, target, std::nullopt);
}

absl::Status UntypedWindow::Get(const Result& result, const Target& target, Request* request) {
  if (const size_t size = DenseSize(target);
      result.data != nullptr && size == DenseSize(result) &&
      TryRun({transport::Kind::kGet}, nullptr, result.data, size, target.rank, target.displacement,
             request)) {
    return absl::OkStatus();
  }
  if (Pattern here, there; request == nullptr && Match(result, target, here, there)) {
    if (std::byte* base = Reach(target.rank, target.displacement, static_cast<size_t>(there.end))) {
      Copy(here, static_cast<std::byte*>(result.data), there, base);
      return absl::OkStatus();
    }
  }
  return Operation(*this, "Get", target.rank, request).Run(nullptr, &result, target, std::nullopt);
}

absl::Status UntypedWindow::Accumulate(const Origin& origin, const Target& target, Op op,
                                       Request* request) {
  const std::optional<ElementType> type = target.layout.element();
  if (const size_t size = DenseSize(target);
      type && op != Op::kNoOp && IsLegal(op, *type) && Mirrors(origin, target, size) &&
      TryRun(RecordFor(Update{op, *type}), origin.data, nullptr, size, target.rank,
             target.displacement, request)) {
    return absl::OkStatus();
  }
  Source source = {static_cast<const std::byte*>(origin.data), {}};
  if (Access access = {}; request == nullptr && type && origin.layout.element() == type &&
                          op != Op::kNoOp && IsLegal(op, *type) &&
                          Match(origin, target, source.pattern, access.pattern) &&
                          MayUpdateHere(target, access)) {
    return state_->Describe(
        "Accumulate", target.rank,
        state_->accumulator.Apply(target.rank, {op, *type}, access, &source, nullptr));
  }
  return Operation(*this, "Accumulate", target.rank, request).Run(&origin, nullptr, target, op);
}

absl::Status UntypedWindow::GetAccumulate(const Origin& origin, const Result& result,
                                          const Target& target, Op op, Request* request) {
  const std::optional<ElementType> type = target.layout.element();
  const bool reads_only = op == Op::kNoOp;
  if (const size_t size = DenseSize(target);
      type && IsLegal(op, *type) && Mirrors(result, target, size) &&
      (reads_only || Mirrors(origin, target, size)) &&
      TryRun(RecordFor(Update{op, *type}), reads_only ? nullptr : origin.data, result.data, size,
             target.rank, target.displacement, request)) {
    return absl::OkStatus();
  }
  Destination destination = {static_cast<std::byte*>(result.data), {}};
  if (Access access = {};
      request == nullptr && reads_only && type && result.layout.element() == type &&
      Match(result, target, destination.pattern, access.pattern) && MayUpdateHere(target, access)) {
    return state_->Describe(
        "GetAccumulate", target.rank,
        state_->accumulator.Apply(target.rank, {op, *type}, access, nullptr, &destination));
  }
  return Operation(*this, "GetAccumulate", target.rank, request)
      .Run(reads_only ? nullptr : &origin, &result, target, op);
}

absl::Status UntypedWindow::PutBytesSlowly(const void* origin, size_t size, int rank,
                                           int64_t displacement) {
  if (origin != nullptr && size != 0 && state_->HasRank(rank) &&
      TryQueue({transport::Kind::kPut}, origin, nullptr, size, rank, displacement, nullptr)) {
    return absl::OkStatus();
  }
  return Operation(*this, "Put", rank).Run(origin, std::nullopt, displacement, size, nullptr);
}

absl::Status UntypedWindow::GetBytesSlowly(void* result, size_t size, int rank,
                                           int64_t displacement) {
  if (result != nullptr && size != 0 && state_->HasRank(rank) &&
      TryQueue({transport::Kind::kGet}, nullptr, result, size, rank, displacement, nullptr)) {
    return absl::OkStatus();
  }
  return Operation(*this, "Get", rank).Run(std::nullopt, result, displacement, size, nullptr);
}

template <bool kFetches>
[[gnu::always_inline]] inline absl::Status UntypedWindow::UpdateElements(
    const char* call, const void* origin, void* result, size_t count, const Update& update,
    int rank, int64_t displacement) {
  const bool reads_only = update.op == Op::kNoOp;
  if (count <= transport::kPieceSize && IsLegal(update.op, update.type) &&
      (reads_only ? kFetches : origin != nullptr) && (!kFetches || result != nullptr) &&
      TryRun(RecordFor(update), reads_only ? nullptr : origin, result, count * SizeOf(update.type),
             rank, displacement, nullptr)) [[likely]] {
    return absl::OkStatus();
  }
  return Operation(*this, call, rank)
      .Run(reads_only ? std::nullopt : std::optional(origin),
           kFetches ? std::optional(result) : std::nullopt, displacement, count, update);
}

absl::Status UntypedWindow::AccumulateElements(const void* origin, size_t count, ElementType type,
                                               int rank, int64_t displacement, Op op) {
  return UpdateElements<false>("Accumulate", origin, nullptr, count, {op, type}, rank,
                               displacement);
}

absl::Status UntypedWindow::GetAccumulateElements(const void* origin, void* result, size_t count,
                                                  ElementType type, int rank, int64_t displacement,
                                                  Op op) {
  return UpdateElements<true>("GetAccumulate", origin, result, count, {op, type}, rank,
                              displacement);
}

absl::Status UntypedWindow::FetchAndOpSlowly(const void* origin, void* result, ElementType type,
                                             int rank, int64_t displacement, Op op) {
  return UpdateElements<true>("FetchAndOp", origin, result, 1, {op, type}, rank, displacement);
}

absl::Status UntypedWindow::CompareAndSwap(const void* origin, const void* compare, void* result,
                                           ElementType type, int rank, int64_t displacement) {
  const Update update = {Op::kReplace, type, static_cast<const std::byte*>(compare)};
  if (CanCompareAndSwap(type) && origin != nullptr && compare != nullptr && result != nullptr &&
      (SizeOf(type) == 8 ? TryUpdate({Op::kReplace, ElementType::kInt64, update.compare}, origin,
                                     result, rank, displacement)
                         : TryUpdate(update, origin, result, rank, displacement))) [[likely]] {
    return absl::OkStatus();
  }
  Operation operation(*this, "CompareAndSwap", rank);
  if (!CanCompareAndSwap(type)) {
    return operation.Refuse(Error(ErrorClass::kType, "it takes integer, logical and byte types"));
  }
  if (compare == nullptr && rank != kProcNull) {
    return operation.Refuse(Error(ErrorClass::kBuffer, "a buffer is null"));
  }
  return operation.Run(origin, result, displacement, SizeOf(type), &update);
}

}  // namespace osc
