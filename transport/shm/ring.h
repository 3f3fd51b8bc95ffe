// A one-way byte stream between two processes, in shared memory. A message is one cache line: a
// short one carries its bytes in that line, so the reader gets it in a single transfer.
#pragma once

#include <sys/uio.h>

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <span>

#include "absl/functional/function_ref.h"

namespace osc::transport::shm {

// Starts out zeroed. The data area follows it.
//
// A release store of `stamp` publishes a message, and one of `cells_read` or `bytes_read` gives its
// place back; the other end loads them with at least acquire. Where an end stores and then looks
// whether the other needs waking, both accesses are sequentially consistent or fenced.
struct RingHeader {
  static constexpr uint32_t kCells = 60;

  struct alignas(64) Cell {
    // The number of the message, counted from 1, stored last.
    std::atomic<uint32_t> stamp;
    uint32_t size;
    std::array<std::byte, 56> bytes;
  };

  // The writer's id, stored once the ring is ready.
  alignas(64) std::atomic<uint64_t> writer;
  std::atomic<uint32_t> writer_wants_room;
  alignas(64) std::atomic<uint64_t> cells_read;
  std::atomic<uint64_t> bytes_read;
  alignas(128) std::array<Cell, kCells> cells;
};

class RingEnd {
 protected:
  RingEnd() = default;
  explicit RingEnd(std::span<std::byte> memory);

  RingHeader::Cell& cell() const { return header_->cells[cells_ % RingHeader::kCells]; }
  uint32_t stamp() const { return static_cast<uint32_t>(cells_ + 1); }
  // A message never wraps. Returns the stream position at which one of this size starts.
  uint64_t StartOf(size_t size) const;
  // Moves past that message, and returns its bytes.
  std::byte* Advance(size_t size);

  RingHeader* header_ = nullptr;
  std::span<std::byte> data_;
  uint64_t cells_ = 0;
  uint64_t bytes_ = 0;
};

class RingWriter : RingEnd {
 public:
  RingWriter() = default;
  RingWriter(std::span<std::byte> memory, uint64_t id);

  explicit operator bool() const { return header_ != nullptr; }
  // Returns how much fitted. If not all did, the reader's next Read asks for a wake-up.
  size_t Write(std::span<const iovec> parts);

 private:
  bool HasRoom(size_t size);

  // What the reader had read when last asked.
  uint64_t cells_read_ = 0;
  uint64_t bytes_read_ = 0;
};

class RingReader : RingEnd {
 public:
  explicit RingReader(std::span<std::byte> memory) : RingEnd(memory) {}

  // Zero until the writer has opened the ring.
  uint64_t writer() const { return header_->writer.load(); }
  bool Ready() const { return cell().stamp.load() == stamp(); }
  // Delivers up to a ringful, and returns whether the writer needs waking.
  bool Read(absl::FunctionRef<void(std::span<const std::byte>)> deliver);
};

}  // namespace osc::transport::shm
