// UntypedWindow's operations: checks the arguments, then picks mapped memory or a route.
#include <optional>

#include "absl/strings/str_cat.h"
#include "osc/untyped_window.h"

namespace osc {
namespace {

using accumulate::Update;
using transport::Access;
using transport::Destination;
using transport::Displace;
using transport::Guard;
using transport::Pattern;
using transport::Source;

absl::StatusOr<Pattern> PatternOf(const Layout& layout, int64_t count) {
  if (count < 0) [[unlikely]] {
    return Error(ErrorClass::kCount, absl::StrCat("the count ", count, " is negative"));
  }
  return Pattern::Of(layout.shape(), static_cast<uint64_t>(count));
}

absl::Status CheckOperator(Op op, ElementType type, bool fetches) {
  if (static_cast<size_t>(type) >= kElementTypeCount) [[unlikely]] {
    return Error(ErrorClass::kType, "there is no such element type");
  }
  if (static_cast<size_t>(op) >= kOpCount) [[unlikely]] {
    return Error(ErrorClass::kOp, "there is no such operator");
  }
  if (op == Op::kNoOp && !fetches) [[unlikely]] {
    return Error(ErrorClass::kOp, "no-op is legal only in calls that fetch");
  }
  if (IsLegal(op, type)) return absl::OkStatus();
  return Error(ErrorClass::kOp,
               absl::StrCat(std::string(Name(op)), " is not defined on ", std::string(Name(type))));
}

// The one element type of all the layouts that hold data.
absl::StatusOr<ElementType> CommonType(const Target& target, const Origin* origin,
                                       const Result* result) {
  const std::optional<ElementType> type = target.layout.element();
  const auto matches = [&](const auto* side) {
    return side == nullptr || side->count == 0 || side->layout.size() == 0 ||
           side->layout.element() == type;
  };
  if (type && matches(origin) && matches(result)) [[likely]]
    return *type;
  return Error(ErrorClass::kType, "the layouts do not all hold one and the same element type");
}

// The size of a side that is one run of bytes from its base, or else zero.
template <typename Side>
[[gnu::always_inline]] inline size_t DenseSize(const Side& side) {
  const transport::Shape& shape = side.layout.shape();
  int64_t size = 0;
  const bool dense = shape.contiguous() && shape.data_begin() == 0 && side.count > 0 &&
                     (side.count == 1 || shape.extent() == static_cast<int64_t>(shape.size())) &&
                     !__builtin_mul_overflow(shape.size(), side.count, &size);
  return dense ? static_cast<size_t>(size) : 0;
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

// One operation: data flows from `source` to the target, from the target to `result`, or both.
class UntypedWindow::Operation {
 public:
  Operation(const UntypedWindow& window, const char* call, int rank, Request* request = nullptr)
      : window_(window), state_(*window.state_), call_(call), rank_(rank), request_(request) {}

  [[gnu::noinline]] absl::Status Run(const Origin* origin, const Result* result,
                                     const Target& target, std::optional<Op> op) {
    return state_.Describe(call_, rank_, RunLayouts(origin, result, target, op));
  }
  // For `size` contiguous bytes on all sides.
  [[gnu::noinline]] absl::Status Run(std::optional<const void*> origin, std::optional<void*> result,
                                     int64_t displacement, size_t size, const Update* update) {
    if (size > INT64_MAX) return Refuse(Error(ErrorClass::kCount, "the size is over 2^63"));
    const Pattern bytes = Pattern::Bytes(size);
    const Source source = {static_cast<const std::byte*>(origin.value_or(nullptr)), bytes};
    const Destination destination = {static_cast<std::byte*>(result.value_or(nullptr)), bytes};
    return state_.Describe(call_, rank_,
                           Issue(origin ? &source : nullptr, result ? &destination : nullptr,
                                 displacement, bytes, update));
  }
  // For `count` contiguous elements on all sides.
  [[gnu::noinline]] absl::Status Run(std::optional<const void*> origin, std::optional<void*> result,
                                     int64_t displacement, size_t count, const Update& update) {
    OSC_RETURN_IF_ERROR(Refuse(CheckOperator(update.op, update.type, result.has_value())));
    size_t size = 0;
    if (__builtin_mul_overflow(count, SizeOf(update.type), &size)) size = SIZE_MAX;
    return Run(origin, result, displacement, size, &update);
  }
  absl::Status Refuse(const absl::Status& why) const { return state_.Describe(call_, rank_, why); }

 private:
  absl::Status RunLayouts(const Origin* origin, const Result* result, const Target& target,
                          std::optional<Op> op) {
    OSC_ASSIGN_OR_RETURN(const Pattern pattern, PatternOf(target.layout, target.count));
    Source source = {};
    if (origin != nullptr) {
      source.base = static_cast<const std::byte*>(origin->data);
      OSC_ASSIGN_OR_RETURN(source.pattern, PatternOf(origin->layout, origin->count));
    }
    Destination destination = {};
    if (result != nullptr) {
      destination.base = static_cast<std::byte*>(result->data);
      OSC_ASSIGN_OR_RETURN(destination.pattern, PatternOf(result->layout, result->count));
    }
    Update update = {};
    // A layout without data has no type to check.
    const bool updates = op && target.layout.size() != 0;
    if (updates) {
      OSC_ASSIGN_OR_RETURN(update.type, CommonType(target, origin, result));
      update.op = *op;
      OSC_RETURN_IF_ERROR(CheckOperator(*op, update.type, result != nullptr));
    }
    return Issue(origin != nullptr ? &source : nullptr, result != nullptr ? &destination : nullptr,
                 target.displacement, pattern, updates ? &update : nullptr);
  }

  absl::Status Issue(const Source* source, const Destination* result, int64_t displacement,
                     const Pattern& pattern, const Update* update) {
    Access access = {0, pattern, source != nullptr ? source->pattern.size : pattern.size};
    if (rank_ != kProcNull) {
      OSC_RETURN_IF_ERROR(state_.HasRank(rank_) ? CheckBuffers(source, result, access)
                                                : state_.CheckRank(rank_));
    }
    const bool moves = rank_ != kProcNull && access.size != 0;
    if (moves) OSC_RETURN_IF_ERROR(Locate(displacement, access));
    OSC_RETURN_IF_ERROR(CheckEpoch());
    debug::Operation operation = {
        call_,  rank_,  access,
        source, result, update != nullptr ? std::optional(update->type) : std::nullopt};
    if (moves) {
      OSC_RETURN_IF_ERROR(
          state_.tools.Run(operation, [&] { return Move(source, result, access, update); }));
    }
    if (request_ != nullptr) {
      if (!pending_) request_->window_ = nullptr;
      request_->Begin(rank_);
      request_->operation_ = operation.id;
      if (operation.id != 0) request_->window_ = window_.state_;
    }
    return absl::OkStatus();
  }

  static absl::Status CheckBuffers(const Source* source, const Destination* result,
                                   const Access& access) {
    const auto too_small = [&](const char* side, uint64_t room) {
      return Error(ErrorClass::kType, absl::StrCat("the ", side, " takes only ", room, " of the ",
                                                   access.size, " bytes"));
    };
    if (access.size > access.pattern.size) return too_small("target", access.pattern.size);
    if (result != nullptr && access.size > result->pattern.size) {
      return too_small("result", result->pattern.size);
    }
    const auto is_null = [](const auto* buffer) {
      return buffer != nullptr && buffer->base == nullptr && buffer->pattern.begin <= 0;
    };
    if (access.size != 0 && (is_null(source) || is_null(result))) [[unlikely]] {
      return Error(ErrorClass::kBuffer, "a buffer is null");
    }
    return absl::OkStatus();
  }

  absl::Status Locate(int64_t displacement, Access& access) {
    transport::Port& port = state_.port;
    if (port.flavor() == Flavor::kDynamic) {
      access.offset = static_cast<uint64_t>(displacement);
      if (rank_ != port.rank()) return absl::OkStatus();
      const Guard guard(port.engine());
      if (port.Covers(rank_, access.offset, access.pattern)) return absl::OkStatus();
      return port.RangeError(rank_, access.offset, access.pattern);
    }
    if (displacement < 0) [[unlikely]] {
      return Error(ErrorClass::kDisp,
                   absl::StrCat("the displacement ", displacement, " is negative"));
    }
    int64_t offset = 0;
    if (__builtin_mul_overflow(displacement, port.member(rank_).disp_unit, &offset)) [[unlikely]] {
      return Error(ErrorClass::kRmaRange,
                   absl::StrCat("the displacement ", displacement, " is past 2^63 bytes"));
    }
    access.offset = static_cast<uint64_t>(offset);
    if (port.Covers(rank_, access.offset, access.pattern)) [[likely]]
      return absl::OkStatus();
    return port.RangeError(rank_, access.offset, access.pattern);
  }

  absl::Status CheckEpoch() {
    sync::Synchronizer& synchronizer = state_.synchronizer;
    if (rank_ == kProcNull) return synchronizer.BeginAccess(rank_);
    if (request_ != nullptr) return synchronizer.CheckPassive(rank_, "a request-based call");
    return synchronizer.MayAccess(rank_) ? absl::OkStatus() : synchronizer.BeginAccess(rank_);
  }

  absl::Status Move(const Source* source, const Destination* result, const Access& access,
                    const Update* update) {
    transport::Port& port = state_.port;
    const transport::Member& member = port.member(rank_);
    const bool reachable = member.mapped || rank_ == port.rank();
    if (!reachable || (update != nullptr && port.nic_domain()))
      return Send(source, result, access, update);
    if (update != nullptr) return state_.accumulator.Apply(rank_, *update, access, source, result);
    std::byte* const base = Displace(member.base, access.offset);
    if (source != nullptr) {
      Copy(access.pattern, base, source->pattern, source->base);
    } else {
      Copy(result->pattern, result->base, access.pattern, base);
    }
    return absl::OkStatus();
  }

  absl::Status Send(const Source* source, const Destination* result, const Access& access,
                    const Update* update) {
    const Guard guard(state_.port.engine());
    state_.synchronizer.Touch(rank_);
    transport::Route& route = state_.port.RouteTo(rank_);
    const uint64_t since = route.load();
    OSC_RETURN_IF_ERROR(update != nullptr
                            ? state_.accumulator.Send(rank_, *update, access, source, result)
                        : source != nullptr ? route.Put(access, *source)
                                            : route.Get(access, *result));
    state_.synchronizer.NoteOperation(rank_);
    if (request_ == nullptr) return absl::OkStatus();
    transport::Ticket ticket = route.LocalTicket(since);
    // It need not wait for earlier operations' replies.
    if (result == nullptr) ticket.confirmed = ticket.direct.errands = 0;
    pending_ = !route.Reached(ticket);
    if (pending_) {
      // The window that an old request kept alive must not die under the guard.
      replaced_ = std::move(request_->window_);
      request_->Follow(window_.state_, ticket);
    }
    return absl::OkStatus();
  }

  const UntypedWindow& window_;
  internal::WindowState& state_;
  const char* const call_;
  const int rank_;
  Request* const request_;
  bool pending_ = false;
  std::shared_ptr<internal::WindowState> replaced_;
};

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
    request->Follow(state_, {since, route.load(), 0, {0, 0}});
  }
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
                          op != Op::kNoOp && IsLegal(op, *type) && !state_->port.nic_domain() &&
                          Match(origin, target, source.pattern, access.pattern)) {
    const int rank = target.rank;
    if (std::byte* base =
            Reach(rank, target.displacement, static_cast<size_t>(access.pattern.end))) {
      access.offset = static_cast<uint64_t>(base - state_->lane(rank).base);
      access.size = access.pattern.size;
      return state_->Describe(
          "Accumulate", rank,
          state_->accumulator.Apply(rank, {op, *type}, access, &source, nullptr));
    }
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
