// The general path of an operation: checks every argument, then picks mapped memory or a route.
#pragma once

#include <memory>
#include <optional>

#include "absl/strings/str_cat.h"
#include "osc/untyped_window.h"

namespace osc {

// One operation: data flows from `source` to the target, from the target to `result`, or both.
class UntypedWindow::Operation {
  using Access = transport::Access;
  using Destination = transport::Destination;
  using Guard = transport::Guard;
  using Pattern = transport::Pattern;
  using Source = transport::Source;
  using Update = accumulate::Update;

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
  static absl::StatusOr<Pattern> PatternOf(const Layout& layout, int64_t count) {
    if (count < 0) [[unlikely]] {
      return Error(ErrorClass::kCount, absl::StrCat("the count ", count, " is negative"));
    }
    return Pattern::Of(layout.shape(), static_cast<uint64_t>(count));
  }

  static absl::Status CheckOperator(Op op, ElementType type, bool fetches) {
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
    return Error(ErrorClass::kOp, absl::StrCat(std::string(Name(op)), " is not defined on ",
                                               std::string(Name(type))));
  }

  // The one element type of all the layouts that hold data.
  static absl::StatusOr<ElementType> CommonType(const Target& target, const Origin* origin,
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
    std::byte* const base = transport::Displace(member.base, access.offset);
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
    const transport::Ticket ticket = route.OperationTicket(since, /*fetches=*/result != nullptr);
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

}  // namespace osc
