#include "transport/link.h"

#include <algorithm>
#include <cstring>
#include <new>

#include "absl/strings/str_cat.h"
#include "transport/copy.h"
#include "transport/engine.h"
#include "transport/error.h"

namespace osc::transport {

Link::Link(Engine& engine, Transport& transport, PeerIndex peer)
    : engine_(engine), transport_(transport), peer_(peer), outbox_(engine.batch_pool()) {}

void Link::StartSeries(uint64_t likeness, size_t entry_size) {
  const auto record = std::bit_cast<Record>(likeness);
  const size_t head_size = sizeof record + sizeof record.size;
  if (!outbox_.Fits(head_size + entry_size)) StartBatch(head_size + entry_size);
  std::byte* const body = Store(outbox_.Reserve(head_size), record);
  Store(body, record.size);
  series_ = {.likeness = likeness, .body = body, .room = kPieceSize + sizeof(uint64_t)};
}

void Link::StartBatch(size_t needed) noexcept {
  series_.end = nullptr;
  // A full batch leaves at once, but a transport must not be called from its own Poll.
  if (!outbox_.empty() && !engine_.delivering()) Push();
  // Behind a backlog, a small batch would only waste the rest of its buffer.
  const size_t size = outbox_.empty() ? std::max(needed, transport_.batch_size()) : SIZE_MAX;
  try {
    outbox_.StartBatch(size);
  } catch (const std::bad_alloc&) {
    engine_.ReleaseReserve();
    // With room for the farewell too.
    outbox_.StartBatch(SIZE_MAX);
    QuitForLackOfMemory();
  }
  engine_.ListAsPending(*this);
}

uint64_t Link::Borrow(std::span<const std::byte> bytes) noexcept {
  try {
    outbox_.Borrow(bytes);
  } catch (const std::bad_alloc&) {
    engine_.ReleaseReserve();
    outbox_.Borrow(bytes);
    QuitForLackOfMemory();
  }
  if (!status_.ok()) outbox_.ReturnBorrowed();
  return outbox_.queued();
}

void Link::Push() {
  series_.end = nullptr;
  // A failed send does not end the link: what the peer sent before it went may still arrive.
  if ((status_.ok() || sent() < farewell_end_) && send_failure_.ok()) {
    send_failure_ = outbox_.Push(transport_, peer_, engine_.statistics().messages_sent);
    if (send_failure_.ok()) return;
  }
  outbox_.Discard();
}

void Link::Receive(std::span<const std::byte> bytes) {
  while (!bytes.empty() && status_.ok()) {
    if (bulk_left_ != 0) {
      bytes = ReceiveBulk(bytes);
      continue;
    }
    Reader reader(bytes);
    const auto record = reader.Take<Record>();
    if (!partial_.empty() || !reader.ok() || record.size > reader.rest().size()) {
      bytes = ReceivePartial(bytes);
      continue;
    }
    Dispatch(record, reader.rest().first(record.size));
    bytes = reader.rest().subspan(record.size);
  }
}

std::span<const std::byte> Link::ReceivePartial(std::span<const std::byte> bytes) {
  const auto fill_to = [&](size_t size) {
    const size_t wanted = std::min(size - std::min(size, partial_.size()), bytes.size());
    partial_.insert(partial_.end(), bytes.data(), bytes.data() + wanted);
    bytes = bytes.subspan(wanted);
    return partial_.size() >= size;
  };
  if (!fill_to(sizeof(Record))) return bytes;
  const auto record = Reader(partial_).Take<Record>();
  if (record.size > kMaxRecordSize) {
    Reject("an oversized record");
  } else if (fill_to(sizeof record + record.size)) {
    Dispatch(record, std::span(partial_).subspan(sizeof record));
    partial_.clear();
  }
  return bytes;
}

std::span<const std::byte> Link::ReceiveBulk(std::span<const std::byte> bytes) {
  const size_t size = std::min(bytes.size(), bulk_left_);
  if (bulk_to_ != nullptr) CopyBytes(bulk_to_, bytes.data(), size);
  Landed(size);
  return bytes.subspan(size);
}

std::span<std::byte> Link::Landing() const {
  return {bulk_to_, bulk_to_ == nullptr ? 0 : bulk_left_};
}

void Link::Landed(size_t size) {
  bulk_left_ -= size;
  if (bulk_to_ == nullptr) return;
  bulk_to_ += size;
  if (bulk_left_ != 0) return;
  bulk_to_ = nullptr;
  sink_->OnBulkDone(sender_rank_, bulk_kind_);
}

void Link::Dispatch(const Record& record, std::span<const std::byte> body) {
  if (record.size > kMaxRecordSize) return Reject("an oversized record");
  if (record.kind > Kind::kWake) [[likely]] {
    if (static_cast<size_t>(record.kind) >= kKindCount) return Reject("an unknown record");
    if ((record.flags & kBulk) != 0) return StartBulk(record, body);
    if (sink_ != nullptr) sink_->OnRecord(sender_rank_, record, body);
  } else if (record.kind == Kind::kSelect) {
    const auto selector = Reader(body).Take<Selector>();
    sink_ = engine_.FindSink(selector.port);
    if (sink_ != nullptr && !sink_->Admits(*this, selector.sender_rank)) {
      return Reject("a record for a window that it is not part of");
    }
    sender_rank_ = static_cast<int>(selector.sender_rank);
  } else if (record.kind == Kind::kGather) {
    if (!engine_.mailbox().Deliver(record, body)) Reject("a malformed all-gather");
  } else if (record.kind == Kind::kAbort) {
    Reader reader(body);
    if (Sink* const sink = engine_.FindSink(reader.Take<uint64_t>())) {
      sink->Abort(Error(ErrorClass::kProcAborted, reader.TakeRest()));
    }
  } else if (record.kind == Kind::kReject) {
    Lose(Error(ErrorClass::kOther, "it refused " + Reader(body).TakeRest()));
  }
}

void Link::StartBulk(const Record& record, std::span<const std::byte> body) {
  if (body.size() < sizeof(uint64_t)) return Reject("a payload without a size");
  const auto size = Reader(body.last(sizeof(uint64_t))).Take<uint64_t>();
  if (size == 0 || size > kMaxBulkSize) return Reject("a payload of an impossible size");
  bulk_left_ = size;
  bulk_kind_ = record.kind;
  if (sink_ == nullptr) return;
  std::byte* const to =
      sink_->OnBulk(sender_rank_, record, body.first(body.size() - sizeof size), size);
  if (sink_ != nullptr) bulk_to_ = to;
}

void Link::Forget(const Sink& sink) {
  outbox_.ReturnBorrowed();
  if (sink_ != &sink) return;
  sink_ = nullptr;
  bulk_to_ = nullptr;
}

void Link::Lose(const absl::Status& why) {
  if (!status_.ok()) return;
  status_ = why;
  sink_ = nullptr;
  bulk_to_ = nullptr;
  if (farewell_end_ == 0) outbox_.Discard();
  engine_.NoteTrouble();
}

// The peer is told, or it would wait for replies for ever.
void Link::SayFarewell(const char* refused) {
  const size_t size = std::strlen(refused);
  std::memcpy(Append({.kind = Kind::kReject, .size = static_cast<uint32_t>(size)}), refused, size);
  outbox_.ReturnBorrowed();
  farewell_end_ = outbox_.queued();
}

void Link::Reject(const char* what) {
  if (!status_.ok()) return;
  SayFarewell(what);
  Lose(Error(ErrorClass::kOther, absl::StrCat("it sent ", what)));
}

void Link::QuitForLackOfMemory() noexcept {
  engine_.ReleaseReserve();
  if (!status_.ok()) return;
  SayFarewell("to go on, being out of memory");
  Lose(Error(ErrorClass::kNoMem, "this process is out of memory"));
}

const absl::Status& Link::Health(bool probe) {
  if (!probe || !status_.ok()) return status_;
  // A probe comes after a quiet spell, by which time the peer's last words have been delivered.
  if (!send_failure_.ok()) Lose(send_failure_);
  if (const Clock::time_point now = Clock::now();
      status_.ok() && now - probed_ >= kProbeInterval / 2) {
    probed_ = now;
    transport_.Probe(peer_);
  }
  return status_;
}

}  // namespace osc::transport
