#include "transport/route.h"

#include <algorithm>
#include <cstring>
#include <new>
#include <type_traits>
#include <utility>

#include "transport/copy.h"
#include "transport/error.h"
#include "transport/port.h"
#include "transport/wire.h"

namespace osc::transport {
namespace {

// What the target may have to buffer: behind a lock not yet granted, and otherwise.
constexpr uint64_t kGatedCredit = uint64_t{64} * 1024;
constexpr uint64_t kCredit = 4 * kMaxBulkSize;
// Uncopied pieces leave in groups of this size.
constexpr uint64_t kBorrowedPerPush = 16 * kPieceSize;
// From here on, a lease's round trip is small beside the copy that it saves.
constexpr uint64_t kLeaseThreshold = kPieceSize;
constexpr size_t kMaxRefusals = 1024;
// Their extra cost is about that of one slow answer.
constexpr uint32_t kDetours = 32;

}  // namespace

Route::Route(Port& port, int rank, Link& link, const Selector& selector)
    : port_(port),
      rank_(rank),
      link_(link),
      selector_(selector),
      direct_(port.member(rank).mapped ? nullptr : port.member(rank).region.get(),
              /*always=*/port.nic_domain() && port.member(rank).control == nullptr),
      copy_limit_(direct_.SmallestTransfer()),
      update_limit_(port.nic_domain() ? 0 : kPieceSize),
      leases_(port.flavor() == Flavor::kDynamic && port.member(rank).attaches),
      contested_(direct_.blocks()) {
  shapes_.fill(UINT64_MAX);
}

absl::Status Route::NameRank(const absl::Status& status) const {
  return ErrorClassOf(status) == ErrorClass::kProcAborted ? port_.NoteLoss(rank_, status) : status;
}

absl::Status Route::AwaitDirectRoom() {
  OSC_RETURN_IF_ERROR(Await({0, 0, 0, direct_.RoomMark()}));
  OSC_RETURN_IF_ERROR(Health(/*probe=*/false));
  ListAsTouched();
  return absl::OkStatus();
}

bool Route::TakeDetour(const Access& target, const Pattern& local) {
  if (detours_left_ == 0) return false;
  // Those that follow in the same batch are better off in the stream.
  copy_limit_ = direct_.SmallestTransfer();
  // The kernel copies less than a word byte by byte, which a rank that polls a flag could see.
  const uint64_t start = target.offset + static_cast<uint64_t>(target.pattern.begin);
  const bool words = (start | target.size) % sizeof(uint64_t) == 0;
  const bool idle = confirmed() && !direct_.pending();
  if (!words || !idle || target.size >= copy_limit_ || !direct_.usable() ||
      !target.pattern.contiguous() || !local.contiguous()) {
    return false;
  }
  --detours_left_;
  return true;
}

void Route::NoteAnswer(bool slow) {
  if (chooser_ != nullptr) chooser_->StreamConfirmed(load_);
  if (std::exchange(last_answer_was_slow_, slow) && slow && direct_.blocks()) {
    detours_left_ = kDetours;
  }
}

template <typename Byte>
absl::StatusOr<bool> Route::TryDirect(const Access& target, const Buffer<Byte>& buffer) {
  if (TakeDetour(target, buffer.pattern)) return TryRegion(target, buffer);
  const bool leased = leases_ && target.size >= kLeaseThreshold && target.pattern.contiguous() &&
                      buffer.pattern.contiguous();
  if (!leased && !direct_.Suits(target, buffer.pattern, confirmed())) return false;
  Contest* contest = nullptr;
  // Without progress threads, a trial of the stream could wait for an application for ever.
  if (contested_ && port_.member(rank_).serves && port_.member(port_.rank()).serves) {
    if (chooser_ == nullptr) chooser_ = std::make_unique<Chooser>();
    contest = &chooser_->ContestFor(/*puts=*/std::is_const_v<Byte>, target.size);
    if (contest->Choose() == Path::kStream) {
      chooser_->StreamStarted(*contest, load_);
      return false;
    }
  }
  // It must not overtake a lock request, or the messages of an earlier epoch. A lease follows them.
  if (!confirmed() && !leased) OSC_RETURN_IF_ERROR(Await(RemoteTicket()));
  const Clock::time_point began = contest != nullptr ? Clock::now() : Clock::time_point();
  absl::StatusOr<bool> started = leased ? TryLeased(target, buffer) : TryRegion(target, buffer);
  if (contest != nullptr) contest->Report(Path::kDirect, Clock::now() - began, target.size);
  return started;
}

template <typename Byte>
absl::StatusOr<bool> Route::TryRegion(const Access& target, const Buffer<Byte>& buffer) {
  const uint64_t step =
      std::min(StepFor(target.pattern, kCredit), StepFor(buffer.pattern, kCredit));
  for (uint64_t position = 0; position < target.size; position += step) {
    if (position != 0) port_.engine().Intermission();
    OSC_RETURN_IF_ERROR(AwaitDirectRoom());
    const Place place = {target.offset, target.pattern, position,
                         std::min(step, target.size - position)};
    if (const absl::Status status = direct_.Start(place, buffer); !status.ok()) {
      if (!direct_.usable()) return false;
      return NameRank(status);
    }
  }
  if (std::is_const_v<Byte> && direct_.blocks()) port_.NoteSilentPut(rank_);
  // The transport may hold the transfer back until the next round.
  port_.engine().ListAsPending(link_);
  return true;
}

absl::Status Route::Put(const Access& target, const Source& source) {
  OSC_ASSIGN_OR_RETURN(const bool started, TryDirect(target, source));
  return started ? absl::OkStatus() : Transfer({{.kind = Kind::kPut}}, target, &source, nullptr);
}

absl::Status Route::Get(const Access& target, const Destination& destination) {
  OSC_ASSIGN_OR_RETURN(const bool started, TryDirect(target, destination));
  return started ? absl::OkStatus()
                 : Transfer({{.kind = Kind::kGet}}, target, nullptr, &destination);
}

absl::Status Route::AddErrand(std::unique_ptr<Errand> errand, bool fetches) {
  OSC_RETURN_IF_ERROR(AwaitDirectRoom());
  if (!direct_.has_errands()) port_.RunErrands(*this);
  direct_.Add(std::move(errand), fetches);
  return absl::OkStatus();
}

absl::Status Route::Transfer(const Request& request, const Access& target, const Source* source,
                             const Destination* destination) {
  const bool borrow =
      target.size >= kPieceSize && source != nullptr && source->pattern.contiguous();
  const bool scatter = destination != nullptr && !destination->pattern.contiguous();
  // Only plain copies between single runs can be read straight into place.
  const Kind kind = request.record.kind;
  const bool bulk = target.size >= kPieceSize && target.pattern.contiguous() &&
                    (kind == Kind::kPut ? borrow : kind == Kind::kGet && !scatter);
  Request piece = request;
  if (destination != nullptr) piece.record.flags |= kFetch;
  if (bulk) piece.record.flags |= borrow ? kBulk : kBulkReply;

  const auto kept = scatter ? std::make_shared<const KeptPattern>(destination->pattern) : nullptr;
  const uint64_t step = bulk ? kMaxBulkSize : kPieceSize;
  for (uint64_t position = 0; position < target.size; position += step) {
    const uint64_t size = std::min(step, target.size - position);
    OSC_RETURN_IF_ERROR(Admit(kRequestCost + size));
    // Made first, since nothing may fail between a request and the note of its reply.
    std::list<Scatter> scattering;
    if (scatter) scattering.push_back({kept, position});
    if (source == nullptr || bulk) {
      Store(StartRequest(piece, target, position, size, sizeof size, 0), size);
    } else if (borrow) {
      StartRequest(piece, target, position, size, 0, size);
    } else {
      std::byte* const data = StartRequest(piece, target, position, size, size, 0);
      if (source->pattern.contiguous()) {
        CopyBytes(data, Displace(source->base, source->pattern.begin) + position, size);
      } else {
        Pack(source->pattern, source->base, position, {data, size});
      }
    }
    // Before Expect, whose farewell for lack of memory must not fall inside the record.
    if (borrow) {
      last_borrowed_ =
          link_.Borrow({Displace(source->base, source->pattern.begin) + position, size});
    }
    AddLoad(kRequestCost + size);
    if (destination != nullptr) {
      std::byte* const base = destination->base;
      scatters_.splice(scatters_.end(), scattering);
      Expect(scatter ? base : Displace(base, destination->pattern.begin) + position, size, scatter);
    }
    if (borrow) {
      const bool last = position + size == target.size;
      // A flush or the credit will soon need a reply, and asking now spares a message.
      const bool ends_long_transfer = last && target.size >= kBorrowedPerPush;
      if (ends_long_transfer) RemoteTicket();
      // Less waits for the flush or signal that can share its message.
      if (ends_long_transfer || link_.queued() - link_.sent() >= kBorrowedPerPush) link_.Push();
    }
  }
  return absl::OkStatus();
}

// Writes the header and the place, and returns where `inline_size` more bytes go.
std::byte* Route::StartRequest(Request request, const Access& target, uint64_t position,
                               uint64_t size, size_t inline_size, size_t borrowed_size) {
  Record& record = request.record;
  const auto append = [&](const auto& place) {
    const size_t head = (request.operand != nullptr ? sizeof(uint64_t) : 0) + sizeof place;
    record.size = static_cast<uint32_t>(head + inline_size + borrowed_size);
    std::byte* const out = link_.AppendHead(record, head + inline_size);
    return Store(request.operand != nullptr ? Store(out, *request.operand) : out, place);
  };
  link_.Select(selector_);
  const Pattern& pattern = target.pattern;
  const uint64_t start = target.offset + static_cast<uint64_t>(pattern.begin);
  if (pattern.contiguous() && size == pattern.size) [[likely]]
    return append(start);
  record.flags |= kPiece;
  if (pattern.contiguous()) return append(Piece{start, pattern.size, 0, position, kShapeSlots});
  return append(Piece{target.offset, pattern.count, pattern.shape->extent(), position,
                      SlotOf(*pattern.shape)});
}

size_t Route::SlotOf(const Shape& shape) {
  const auto* const cached = std::find(shapes_.begin(), shapes_.end(), shape.id());
  if (cached != shapes_.end()) return static_cast<size_t>(cached - shapes_.begin());
  const std::string encoded = shape.Encode();
  const size_t slot = next_slot_++ % kShapeSlots;
  shapes_[slot] = shape.id();
  for (size_t done = 0; done < encoded.size(); done += kPieceSize) {
    const size_t size = std::min(kPieceSize, encoded.size() - done);
    std::memcpy(link_.Append({.kind = Kind::kShape,
                              .flags = done + size == encoded.size() ? uint8_t{kLast} : uint8_t{0},
                              .a = static_cast<uint8_t>(slot),
                              .size = static_cast<uint32_t>(size)}),
                encoded.data() + done, size);
  }
  AddLoad(encoded.size());
  return slot;
}

void Route::ListAsTouched() { port_.ListAsTouched(*this); }

absl::Status Route::AdmitSlowly(uint64_t cost) {
  const auto limit = [&] { return confirmed_ + (gated() ? kGatedCredit : kCredit); };
  const auto fits = [&] { return load_ + cost <= limit() || load_ == confirmed_; };
  // Asking early keeps a long stream from ever stopping.
  if (load_ - asked_ >= kCredit / 4) RemoteTicket();
  while (!fits()) {
    const uint64_t before = confirmed_;
    RemoteTicket();
    OSC_RETURN_IF_ERROR(port_.engine().Wait([&] { return confirmed_ != before; },
                                            [&](bool probe) { return Health(probe); }));
  }
  admitted_ = std::min(limit(), asked_ + kCredit / 4);
  return Health(/*probe=*/false);
}

std::byte* Route::Tell(const Record& record) {
  link_.Select(selector_);
  return link_.Append(record);
}

std::byte* Route::Send(const Record& record) {
  AddLoad(kRequestCost);
  return Tell(record);
}

void Route::SendGate(const Record& record) {
  Send(record);
  gate_ = load_;
  admitted_ = 0;
}

Ticket Route::RemoteTicket() {
  if (asked_ != load_) {
    Tell({.kind = Kind::kAck, .flags = kFetch});
    Expect(nullptr, 0);
  }
  return {0, load_, 0, direct_.RemoteMark()};
}

bool Route::Reached(const Ticket& ticket) {
  if (direct_.pending() || cancelled_) {
    const absl::StatusOr<bool> reached = direct_.Reached(ticket.direct);
    if (!reached.ok()) link_.Lose(reached.status());
    if (!reached.value_or(false)) return false;
  }
  return confirmed_ >= ticket.confirmed && link_.sent() >= ticket.sent;
}

absl::Status Route::Await(const Ticket& ticket) {
  Engine& engine = port_.engine();
  const uint32_t stalls = engine.stalls();
  absl::Status status =
      engine.Wait([&] { return Reached(ticket); }, [&](bool probe) { return Health(probe); });
  if (!contested_ || !confirmed()) return status;
  if (std::exchange(noted_, load_) != load_) NoteAnswer(/*slow=*/engine.stalls() != stalls);
  // After a flush, the next transfer takes the general path, which has the detour.
  if (detours_left_ != 0 && ticket.confirmed != 0) copy_limit_ = 0;
  return status;
}

absl::Status Route::Health(bool probe) const { return port_.Health(rank_, probe); }

void Route::Cancel() {
  cancelled_ = true;
  admitted_ = 0;
}

absl::Status Route::TakeRefusal(const Ticket& ticket) {
  if (refusals_.empty()) [[likely]]
    return absl::OkStatus();
  absl::Status first;
  std::erase_if(refusals_, [&](const Refusal& refusal) {
    const bool mine = refusal.load > ticket.since && refusal.load <= ticket.confirmed;
    if (mine) first.Update(refusal.status);
    return mine;
  });
  return first;
}

void Route::GrowExpected() noexcept {
  try {
    expected_.reserve(2 * expected_.size() + 1);
  } catch (const std::bad_alloc&) {
    // The request is queued already, and its reply would be taken for the next one's.
    link_.QuitForLackOfMemory();
    expected_.clear();
    next_expected_ = 0;
  }
}

const Route::Expected* Route::NextExpected(size_t size, bool shared) {
  if (cancelled_) return nullptr;
  if (next_expected_ < expected_.size()) [[likely]] {
    const Expected& next = expected_[next_expected_];
    if (next.size == size || (shared && next.size != 0 && next.size < size)) return &next;
  }
  link_.Reject("a reply that fits no request");
  return nullptr;
}

void Route::PopExpected() {
  if (expected_[next_expected_].scattered) [[unlikely]]
    scatters_.pop_front();
  confirmed_ = expected_[next_expected_++].load;
  if (next_expected_ == expected_.size()) {
    expected_.clear();
    next_expected_ = 0;
  } else if (next_expected_ >= 4096 && next_expected_ >= expected_.size() / 2) {
    expected_.erase(expected_.begin(),
                    expected_.begin() + static_cast<ptrdiff_t>(std::exchange(next_expected_, 0)));
  }
}

[[gnu::flatten]] void Route::OnReply(std::span<const std::byte> data) {
  do {
    const Expected* const expected = NextExpected(data.size(), /*shared=*/true);
    if (expected == nullptr) return;
    const size_t size = expected->size;
    if (expected->scattered) [[unlikely]] {
      const Scatter& scatter = scatters_.front();
      Unpack(scatter.pattern->get(), expected->to, scatter.position, data.first(size));
    } else {
      CopyBytes(expected->to, data.data(), size);
    }
    PopExpected();
    data = data.subspan(size);
  } while (!data.empty());
}

std::byte* Route::OnBulkReply(size_t size) {
  const Expected* const expected = NextExpected(size, /*shared=*/false);
  if (expected == nullptr) return nullptr;
  if (!expected->scattered) return expected->to;
  link_.Reject("a payload for a scattered buffer");
  return nullptr;
}

void Route::OnRefusal(const Record& record, std::span<const std::byte> body) {
  if (cancelled_) return;
  if (next_expected_ == expected_.size() && (record.flags & kFetch) != 0) {
    return link_.Reject("a refusal that fits no request");
  }
  // A refused put has no place in the queue. It came after all that is confirmed, and only a flush
  // asks about it: its own request was complete when it left.
  const uint64_t load = (record.flags & kFetch) != 0 ? expected_[next_expected_].load : 1;
  if (refusals_.size() < kMaxRefusals) {
    refusals_.push_back({load, Error(ErrorClass::kRmaRange, Reader(body).TakeRest())});
  }
  if ((record.flags & kFetch) != 0) PopExpected();
}

}  // namespace osc::transport
