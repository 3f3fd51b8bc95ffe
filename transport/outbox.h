// What waits to leave for one peer: records packed densely into batches, and between them large
// payloads that stay where their owner keeps them.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <memory>
#include <span>
#include <vector>

#include "absl/status/status.h"
#include "transport/record.h"
#include "transport/transport.h"

namespace osc::transport {

using Batch = std::array<std::byte, 2 * (kMaxRecordSize + sizeof(Record))>;

// A link holds a batch only while it has something to send.
class BatchPool {
 public:
  BatchPool();
  std::unique_ptr<Batch> Take();
  void Give(std::unique_ptr<Batch> batch);

 private:
  std::vector<std::unique_ptr<Batch>> spare_;
};

class Outbox {
 public:
  explicit Outbox(BatchPool& pool) : pool_(pool) {}

  bool Fits(size_t size) const { return size <= static_cast<size_t>(limit_ - cursor_); }
  const std::byte* cursor() const { return cursor_; }
  // Requires Fits(size).
  std::byte* Reserve(size_t size) {
    std::byte* const start = cursor_;
    cursor_ += size;
    return start;
  }
  // It takes `size` bytes, or as many as a batch has.
  void StartBatch(size_t size);

  // Queues the bytes uncopied. They must stay as they are until sent() reaches queued().
  void Borrow(std::span<const std::byte> bytes);
  // Copies all that is still borrowed.
  void ReturnBorrowed();

  // Hands the transport as much as it takes, and counts the calls that took something.
  absl::Status Push(Transport& transport, PeerIndex peer, uint64_t& messages);
  // Drops what is queued, which then never counts as sent.
  void Discard();

  // Positions in the stream.
  uint64_t queued() const { return cut_ + static_cast<uint64_t>(cursor_ - uncut_); }
  uint64_t sent() const { return sent_; }
  bool empty() const { return batch_ == nullptr && backlog_.empty(); }

 private:
  struct Segment {
    std::span<const std::byte> bytes;
    bool borrowed = false;
    // The last segment that lies in a batch owns it.
    std::unique_ptr<Batch> batch = nullptr;
    std::vector<std::byte> copy = {};
  };

  void Cut(bool close_batch);
  void Consume(size_t size);

  BatchPool& pool_;
  std::unique_ptr<Batch> batch_;
  std::byte* uncut_ = nullptr;
  std::byte* cursor_ = nullptr;
  std::byte* limit_ = nullptr;
  std::deque<Segment> backlog_;
  uint64_t cut_ = 0;
  uint64_t sent_ = 0;
};

}  // namespace osc::transport
