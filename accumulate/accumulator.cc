#include "accumulate/accumulator.h"

#include <algorithm>

#include "accumulate/staged_update.h"
#include "transport/error.h"
#include "transport/series.h"
#include "transport/wire.h"

namespace osc::accumulate {
namespace {

using transport::Displace;
using transport::kPieceSize;
using transport::Pattern;
using transport::Place;

// In a record, in place of an operator.
constexpr auto kCompareAndSwap = static_cast<uint8_t>(kOpCount);

bool IsWellFormed(const Update& update, const Place& place, bool fetches) {
  const size_t unit = SizeOf(update.type);
  if (update.compare != nullptr && (!fetches || place.pattern.size != unit)) return false;
  if (place.size == unit && place.position == 0 && place.pattern.contiguous()) return true;
  return place.size <= kPieceSize && place.size % unit == 0 && place.position % unit == 0 &&
         (place.pattern.contiguous() || place.pattern.shape->granule() % unit == 0);
}

}  // namespace

Stripes::Set StripesFor(const Place& place) {
  const uint64_t begin = place.offset + static_cast<uint64_t>(place.pattern.begin);
  return place.pattern.contiguous()
             ? Stripes::Covering(begin + place.position, place.size)
             : Stripes::Covering(begin, static_cast<uint64_t>(place.pattern.end) -
                                            static_cast<uint64_t>(place.pattern.begin));
}

void UpdatePiece(const Update& update, std::byte* window, const Place& place,
                 const std::byte* source, std::byte* result) {
  std::byte* const base = Displace(window, place.offset);
  const Pattern& pattern = place.pattern;
  if (pattern.contiguous()) {
    return UpdateRun(update, Displace(base, pattern.begin) + place.position, place.size, source,
                     result);
  }
  if (result != nullptr) Pack(pattern, base, place.position, {result, place.size});
  if (update.op == Op::kNoOp) return;
  if (update.op == Op::kReplace) return Unpack(pattern, base, place.position, {source, place.size});
  ForEachSweep(pattern, place.position, place.size, [&](const transport::Sweep& sweep) {
    ReduceSweep(update.op, update.type, base, sweep, source);
    source += sweep.length * sweep.count;
  });
}

Accumulator::Accumulator(transport::Port& port, size_t offset) : port_(port), offset_(offset) {
  port.Install(transport::Kind::kAccumulate, *this);
}

absl::Status Accumulator::Apply(int rank, const Update& update, const transport::Access& target,
                                const transport::Source* source,
                                const transport::Destination* result) {
  Stripes& stripes = *StripesOf(rank);
  const bool gather = source != nullptr && !source->pattern.contiguous();
  const bool scatter = result != nullptr && !result->pattern.contiguous();
  // Global Arrays puts and gets its patches this way. In one piece, a copy needs no staging.
  const bool whole = target.size <= 4 * kPieceSize && target.size == target.pattern.size;
  const bool replaces = whole && gather && update.op == Op::kReplace && result == nullptr;
  if (replaces || (whole && scatter && update.op == Op::kNoOp)) {
    const Stripes::Set set = StripesFor({target.offset, target.pattern, 0, target.size});
    if (stripes.LockAllOrNone(set, port_.rank()) < 0) {
      std::byte* const base = Displace(port_.member(rank).base, target.offset);
      replaces ? Copy(target.pattern, base, source->pattern, source->base)
               : Copy(result->pattern, result->base, target.pattern, base);
      stripes.UnlockAll(set);
      return absl::OkStatus();
    }
  }
  alignas(transport::kCacheLine) std::array<std::byte, kPieceSize> gathered;
  alignas(transport::kCacheLine) std::array<std::byte, kPieceSize> fetched;
  // Pieces keep a long update from shutting others out; without staging they can be longer.
  const uint64_t step = gather || scatter ? kPieceSize : 4 * kPieceSize;
  for (uint64_t position = 0; position < target.size; position += step) {
    const Place place = {target.offset, target.pattern, position,
                         std::min(step, target.size - position)};
    const auto part_of = [&](const auto* buffer) {
      return buffer == nullptr ? nullptr : Displace(buffer->base, buffer->pattern.begin) + position;
    };
    if (gather) Pack(source->pattern, source->base, position, {gathered.data(), place.size});
    const Stripes::Set set = StripesFor(place);
    if (const int holder = stripes.LockAllOrNone(set, port_.rank()); holder >= 0) [[unlikely]] {
      OSC_RETURN_IF_ERROR(AwaitStripes(stripes, set, holder));
    }
    UpdatePiece(update, port_.member(rank).base, place, gather ? gathered.data() : part_of(source),
                scatter ? fetched.data() : part_of(result));
    stripes.UnlockAll(set);
    if (scatter) Unpack(result->pattern, result->base, position, {fetched.data(), place.size});
  }
  return absl::OkStatus();
}

absl::Status Accumulator::AwaitStripes(Stripes& stripes, Stripes::Set set, int holder) {
  const transport::Guard guard(port_.engine());
  absl::Status status = port_.engine().Wait(
      [&] { return holder < 0 || (holder = stripes.LockAllOrNone(set, port_.rank())) < 0; },
      [&](bool probe) { return port_.Health(holder, probe); }, {.naps = true});
  // The holder died in the middle of an update.
  if (!status.ok()) port_.Fail(status);
  return status;
}

absl::Status Accumulator::Send(int rank, const Update& update, const transport::Access& target,
                               const transport::Source* source,
                               const transport::Destination* result) {
  if (port_.nic_domain()) return StageUpdate(port_, rank, offset_, update, target, source, result);
  transport::Request request = {RecordFor(update)};
  uint64_t compare = 0;
  if (update.compare != nullptr) {
    std::memcpy(&compare, update.compare, SizeOf(update.type));
    request.record.b = kCompareAndSwap;
    request.operand = &compare;
  }
  return port_.RouteTo(rank).Transfer(request, target, source, result);
}

bool Accumulator::Handle(transport::Server& server, const transport::Record& record,
                         std::span<const std::byte> body) {
  transport::Reader reader(body);
  Update update = {static_cast<Op>(record.b), static_cast<ElementType>(record.a)};
  uint64_t compare = 0;
  if (record.b == kCompareAndSwap) {
    compare = reader.Take<uint64_t>();
    update = {Op::kReplace, update.type, reinterpret_cast<const std::byte*>(&compare)};
  }
  if (!IsLegal(update.op, update.type) ||
      (update.compare != nullptr && !CanCompareAndSwap(update.type))) [[unlikely]] {
    server.Reject("an illegal operator");
    return true;
  }
  if ((record.flags & transport::kSeries) != 0 && update.compare == nullptr) {
    return HandleSeries(server, record, body, update);
  }
  Place place;
  if (!server.Locate(record, reader, update.op != Op::kNoOp, place)) return true;
  const bool fetches = (record.flags & transport::kFetch) != 0;
  if (!IsWellFormed(update, place, fetches)) [[unlikely]] {
    server.Reject("an accumulate of partial elements");
    return true;
  }
  const Stripes::Set set = StripesFor(place);
  if (!TryLockOwn(set)) return false;
  UpdatePiece(update, port_.local_base(), place, reader.rest().data(),
              fetches ? server.Reply(place.size) : nullptr);
  StripesOf(port_.rank())->UnlockAll(set);
  return true;
}

bool Accumulator::HandleSeries(transport::Server& server, const transport::Record& record,
                               std::span<const std::byte> body, const Update& update) {
  const auto series = transport::Series::Read(server, record, body, update.op != Op::kNoOp);
  if (!series) return true;
  const size_t size = series->item_size();
  if (size % SizeOf(update.type) != 0) {
    server.Reject("an accumulate of partial elements");
    return true;
  }
  Stripes::Set set = 0;
  for (size_t i = 0; i < series->count(); ++i) set |= Stripes::Covering(series->offset(i), size);
  if (!TryLockOwn(set)) return false;
  series->Serve(port_, server,
                [update, size](std::byte* target, const std::byte* source, std::byte* result) {
                  UpdateRun(update, target, size, source, result);
                });
  StripesOf(port_.rank())->UnlockAll(set);
  return true;
}

bool Accumulator::TryLockOwn(Stripes::Set set) {
  const int holder = StripesOf(port_.rank())->LockAllOrNone(set, port_.rank());
  if (holder < 0) [[likely]]
    return true;
  const absl::Status health = port_.Health(holder, /*probe=*/!port_.engine().delivering());
  if (!health.ok()) port_.Fail(health);
  return false;
}

}  // namespace osc::accumulate
