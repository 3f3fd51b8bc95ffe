#include "transport/server.h"

#include <cstring>
#include <utility>

#include "transport/copy.h"
#include "transport/port.h"
#include "transport/series.h"

namespace osc::transport {
namespace {

// An origin that keeps to its credit stays far below this, whatever shape it sends.
constexpr size_t kMaxHeldBytes = 2 * Shape::kMaxEncodedSize;

}  // namespace

void Server::OnRecord(const Record& record, std::span<const std::byte> body) {
  const bool in_turn = held_.empty() || (record.flags & kUnordered) != 0;
  if (!in_turn || !Handle(record, body)) [[unlikely]]
    Hold(record, body, 0);
}

std::byte* Server::OnBulk(const Record& record, std::span<const std::byte> body, size_t size) {
  if (held_.empty()) return BulkDestination(record, body, size);
  Held* const held = Hold(record, body, size);
  bulk_arriving_ = held != nullptr;
  return bulk_arriving_ ? held->bulk.data() : nullptr;
}

Server::Held* Server::Hold(const Record& record, std::span<const std::byte> body,
                           size_t bulk_size) {
  held_bytes_ += sizeof(Held) + body.size() + bulk_size;
  if (held_bytes_ > kMaxHeldBytes) {
    Reject("more than its credit");
    return nullptr;
  }
  if (held_.empty()) port_.RetryLater(*this);
  held_.push_back({record, {body.begin(), body.end()}, std::vector<std::byte>(bulk_size)});
  return &held_.back();
}

bool Server::Retry() {
  bool worked = false;
  while (held_.size() > (bulk_arriving_ ? 1 : 0)) {
    const Held& held = held_.front();
    if (held.bulk.empty()) {
      if (!Handle(held.record, held.body)) break;
    } else if (std::byte* const to = BulkDestination(held.record, held.body, held.bulk.size())) {
      CopyBytes(to, held.bulk.data(), held.bulk.size());
    }
    held_bytes_ -= sizeof(Held) + held.body.size() + held.bulk.size();
    held_.pop_front();
    worked = true;
  }
  return worked;
}

bool Server::Handle(const Record& record, std::span<const std::byte> body) {
  switch (record.kind) {
    case Kind::kPut:
      (record.flags & kSeries) != 0 ? CopySeries(record, body) : Put(record, Reader(body));
      return true;
    case Kind::kGet:
      (record.flags & kSeries) != 0 ? CopySeries(record, body) : Get(record, Reader(body));
      return true;
    case Kind::kAck:
      Reply(0);
      return true;
    case Kind::kShape:
      DefineShape(record, body);
      return true;
    case Kind::kLease:
    case Kind::kLeaseEnd:
      // These call the transport.
      if (port_.engine().delivering()) return false;
      record.kind == Kind::kLease ? Lease(Reader(body)) : EndLease(Reader(body));
      return true;
    default:
      if (Handler* const handler = port_.handler(record.kind)) {
        return handler->Handle(*this, record, body);
      }
      Reject("an unknown request");
      return true;
  }
}

void Server::CopySeries(const Record& record, std::span<const std::byte> body) {
  const bool puts = record.kind == Kind::kPut;
  if (puts == ((record.flags & kFetch) != 0)) return Reject("a series that fetches out of turn");
  const auto series = Series::Read(*this, record, body, /*carries_data=*/puts);
  if (!series) return;
  series->Serve(port_, *this,
                [puts, size = series->item_size()](std::byte* target, const std::byte* data,
                                                   std::byte* reply) {
                  puts ? CopyBytes(target, data, size) : CopyBytes(reply, target, size);
                });
}

[[gnu::flatten]] void Server::Put(const Record& record, Reader reader) {
  Place place;
  if (!Locate(record, reader, /*carries_data=*/true, place)) return;
  std::byte* const base = Displace(port_.local_base(), place.offset);
  if (place.pattern.contiguous()) {
    CopyBytes(base + place.position, reader.rest().data(), place.size);
  } else {
    Unpack(place.pattern, base, place.position, reader.rest());
  }
}

[[gnu::flatten]] void Server::Get(const Record& record, Reader reader) {
  Place place;
  if (!Locate(record, reader, /*carries_data=*/false, place)) return;
  const std::byte* const base = Displace(port_.local_base(), place.offset);
  if (place.pattern.contiguous() && (record.flags & kBulkReply) != 0) {
    link_.Select(selector_);
    Store(link_.Append({.kind = Kind::kReply, .flags = kBulk, .size = sizeof place.size}),
          place.size);
    last_borrowed_ = link_.Borrow({base + place.position, place.size});
  } else if (place.size <= kPieceSize) {
    Pack(place.pattern, base, place.position, {Reply(place.size), place.size});
  } else {
    Reject("an oversized piece");
  }
}

std::byte* Server::BulkDestination(const Record& record, std::span<const std::byte> body,
                                   size_t size) {
  Reader reader(body);
  Place place;
  if (!ReadPlace(record, reader, place)) return nullptr;
  if (record.kind != Kind::kPut || !place.pattern.contiguous()) {
    Reject("a payload with no single place to go");
    return nullptr;
  }
  if (!Admit(record, place, size)) return nullptr;
  return Displace(port_.local_base(), place.offset + place.position);
}

std::byte* Server::Reply(size_t size) {
  link_.Select(selector_);
  return link_.Append({.kind = Kind::kReply, .size = static_cast<uint32_t>(size)});
}

void Server::DefineShape(const Record& record, std::span<const std::byte> body) {
  if (record.a >= kShapeSlots || arriving_shape_.size() > Shape::kMaxEncodedSize) {
    return Reject("an oversized layout");
  }
  arriving_shape_.insert(arriving_shape_.end(), body.begin(), body.end());
  if ((record.flags & kLast) == 0) return;
  absl::StatusOr<Shape> shape = Shape::Decode(std::exchange(arriving_shape_, {}));
  if (!shape.ok()) return Reject("a malformed layout");
  shapes_.resize(kShapeSlots);
  shapes_[record.a] = *std::move(shape);
}

[[gnu::flatten]] bool Server::Locate(const Record& record, Reader& reader, bool carries_data,
                                     Place& place) {
  return ReadPlace(record, reader, place) &&
         Admit(record, place, carries_data ? reader.rest().size() : reader.Take<uint64_t>());
}

// A bare offset leaves the pattern empty, for Admit to size.
inline bool Server::ReadPlace(const Record& record, Reader& reader, Place& place) {
  const bool is_piece = (record.flags & kPiece) != 0;
  if (!is_piece) place.offset = reader.Take<uint64_t>();
  if (is_piece ? ReadPiece(reader, place) : reader.ok()) [[likely]]
    return true;
  Reject("a malformed place");
  return false;
}

[[gnu::noinline]] bool Server::ReadPiece(Reader& reader, Place& place) {
  const auto piece = reader.Take<Piece>();
  if (!reader.ok()) return false;
  place.offset = piece.offset;
  place.position = piece.position;
  if (piece.slot == kShapeSlots) {
    place.pattern = Pattern::Bytes(piece.count);
    return piece.count <= INT64_MAX;
  }
  if (piece.slot >= shapes_.size()) return false;
  Shape& shape = shapes_[piece.slot];
  if (shape.extent() != piece.extent) shape = shape.Resized(0, piece.extent).value_or(Shape());
  const auto pattern = Pattern::Of(shape, piece.count);
  if (!pattern.ok()) return false;
  place.pattern = pattern->contiguous() ? Pattern::Bytes(pattern->size) : *pattern;
  if (pattern->contiguous()) place.offset += static_cast<uint64_t>(pattern->begin);
  return true;
}

inline bool Server::Admit(const Record& record, Place& place, uint64_t size) {
  place.size = size;
  if ((record.flags & kPiece) == 0) place.pattern = Pattern::Bytes(size);
  if (size == 0 || size > kMaxBulkSize || size > place.pattern.size ||
      place.position > place.pattern.size - size) [[unlikely]] {
    Reject("a piece outside its access");
    return false;
  }
  if (port_.Covers(port_.rank(), place.offset, place.pattern)) [[likely]]
    return true;
  Refuse(record, place);
  return false;
}

[[gnu::noinline]] void Server::Refuse(const Record& record, const Place& place) {
  const std::string why(port_.RangeError(port_.rank(), place.offset, place.pattern).message());
  link_.Select(selector_);
  std::memcpy(link_.Append({.kind = Kind::kRefusal,
                            .flags = static_cast<uint8_t>(record.flags & kFetch),
                            .size = static_cast<uint32_t>(why.size())}),
              why.data(), why.size());
}

}  // namespace osc::transport
