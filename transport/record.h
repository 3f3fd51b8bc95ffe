// The stream between two processes is a sequence of records: this header, then `size` bytes.
#pragma once

#include <cstddef>
#include <cstdint>

namespace osc::transport {

// Compared when processes join. Raise it with any change to a record or a control block.
inline constexpr uint32_t kProtocolVersion = 4;

// Data that passes through a record is cut into pieces of this size, a multiple of every element's.
inline constexpr size_t kPieceSize = size_t{16} * 1024;
inline constexpr size_t kMaxRecordSize = kPieceSize + 64;
// Contiguous data of kPieceSize or more goes uncopied instead, in pieces of this size.
inline constexpr size_t kMaxBulkSize = size_t{1024} * 1024;

enum class Kind : uint8_t {
  // For the process.
  kSelect,  // Selector: the port that the following records are for.
  kGather,  // GatherKey, bytes: part of an all-gather.
  kReject,  // Text: what was wrong with the receiver's stream, which is no longer read.
  kAbort,   // Port, text: a death kept the sender from making the window.
  kWake,    // Nothing: a shared word that the receiver waits on has changed.
  // For the origin's side of a port.
  kReply,    // The fetched data of the oldest unanswered requests.
  kRefusal,  // Text: an access was out of range. With kFetch it stands for the reply.
  kFail,     // Text: the window has failed. `a` is the error class.
  // For the target's side of a port.
  kPut,       // Place, data.
  kGet,       // Place, uint64 size.
  kAck,       // Nothing: asks for an empty reply.
  kShape,     // Part of an encoded shape for cache slot `a`.
  kLease,     // Address, size: asks for the key of the attached region that holds those bytes.
  kLeaseEnd,  // Address of the region.
  // For the handlers that sync/, accumulate/ and debug/ install.
  kSignal,
  kNotify,
  kDebug,
  kLock,
  kAccumulate,
};
inline constexpr size_t kKindCount = static_cast<size_t>(Kind::kAccumulate) + 1;

enum RecordFlag : uint8_t {
  kBulk = 1,        // The record ends with a uint64 size, and that much data follows it.
  kPiece = 2,       // The place is a Piece, not a bare uint64 offset.
  kFetch = 4,       // The origin expects a reply.
  kLast = 8,        // The last part of a shape or a gather.
  kUnordered = 16,  // Passes records that are held back.
  // A put, get or accumulate holds a uint32 size, then a uint64 offset and any data for each of
  // several requests of that size.
  kSeries = 32,
  kBulkReply = 64,  // A get is into one run, so its reply may be a kBulk record.
};

struct Record {
  Kind kind;
  uint8_t flags = 0;
  uint8_t a = 0;
  uint8_t b = 0;
  uint32_t size = 0;
};

struct Selector {
  bool operator==(const Selector&) const = default;
  // Never reused, so records for a freed window reach no other. Zero names no port.
  uint64_t port = 0;
  uint64_t sender_rank = 0;
};

inline constexpr size_t kShapeSlots = 16;

// The part from `position` on of `count` repetitions of a cached shape or, with slot kShapeSlots,
// of `count` bytes. Each piece names the whole access, so that all of it is refused or none.
struct Piece {
  uint64_t offset;
  uint64_t count;
  int64_t extent;
  uint64_t position;
  uint64_t slot;
};

}  // namespace osc::transport
