#include "transport/shm/ring.h"

#include <algorithm>
#include <utility>

#include "transport/copy.h"

namespace osc::transport::shm {
namespace {

constexpr size_t kInlineSize = sizeof(RingHeader::Cell::bytes);

// Short enough for the reader to work on one message while the next is written. A record that is
// cut in two costs the reader a copy, so this cuts only payloads larger than any batch.
size_t NextMessageSize(std::span<const iovec> parts, size_t skipped) {
  constexpr size_t kEnough = 2048;
  constexpr size_t kSlice = size_t{16} * 1024;
  size_t size = 0;
  for (const iovec& part : parts) {
    const size_t rest = part.iov_len - std::exchange(skipped, 0);
    size += part.iov_len > 3 * kSlice ? std::min(rest, kSlice) : rest;
    if (size >= kEnough) break;
  }
  return size;
}

}  // namespace

RingEnd::RingEnd(std::span<std::byte> memory)
    : header_(reinterpret_cast<RingHeader*>(memory.data())),
      data_(memory.subspan(sizeof(RingHeader))) {}

uint64_t RingEnd::StartOf(size_t size) const {
  const uint64_t to_end = data_.size() - bytes_ % data_.size();
  return size <= to_end ? bytes_ : bytes_ + to_end;
}

std::byte* RingEnd::Advance(size_t size) {
  if (size <= kInlineSize) return cell().bytes.data();
  const uint64_t start = StartOf(size);
  bytes_ = start + (size + 63) / 64 * 64;
  return &data_[start % data_.size()];
}

RingWriter::RingWriter(std::span<std::byte> memory, uint64_t id) : RingEnd(memory) {
  header_->writer.store(id);
}

bool RingWriter::HasRoom(size_t size) {
  const auto fits = [&] {
    return cells_ - cells_read_ < RingHeader::kCells &&
           (size <= kInlineSize || StartOf(size) + size - bytes_read_ <= data_.size());
  };
  const auto fits_now = [&] {
    cells_read_ = header_->cells_read.load();
    bytes_read_ = header_->bytes_read.load();
    return fits();
  };
  if (fits() || fits_now()) return true;
  // Sequentially consistent on both sides: the reader sees the wish, or this sees the room.
  header_->writer_wants_room.store(1);
  return fits_now();
}

size_t RingWriter::Write(std::span<const iovec> parts) {
  size_t total = 0;
  for (const iovec& part : parts) total += part.iov_len;
  size_t written = 0;
  size_t within_part = 0;
  while (written < total) {
    const size_t size = std::min(NextMessageSize(parts, within_part), data_.size() / 4);
    if (!HasRoom(size)) break;
    std::byte* const out = Advance(size);
    for (size_t copied = 0; copied < size;) {
      const iovec& part = parts.front();
      const size_t length = std::min(size - copied, part.iov_len - within_part);
      CopyBytes(out + copied, static_cast<const std::byte*>(part.iov_base) + within_part, length);
      copied += length;
      within_part += length;
      if (within_part == part.iov_len) {
        parts = parts.subspan(1);
        within_part = 0;
      }
    }
    cell().size = static_cast<uint32_t>(size);
    cell().stamp.store(stamp(), std::memory_order_release);
    ++cells_;
    written += size;
  }
  return written;
}

bool RingReader::Read(absl::FunctionRef<void(std::span<const std::byte>)> deliver) {
  for (uint32_t count = 0; count < RingHeader::kCells && Ready(); ++count) {
    const size_t size = std::min<size_t>(cell().size, data_.size());
    deliver({Advance(size), size});
    header_->bytes_read.store(bytes_, std::memory_order_release);
    header_->cells_read.store(++cells_, std::memory_order_release);
    // The next cell is probably in the writer's cache; a reply should not wait for that miss.
    if (size <= kInlineSize && count == 0) break;
  }
  // Again, so that the look at the writer's wish cannot pass them.
  header_->cells_read.store(cells_);
  return header_->writer_wants_room.load() != 0 && header_->writer_wants_room.exchange(0) != 0;
}

}  // namespace osc::transport::shm
