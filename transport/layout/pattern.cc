#include "transport/layout/pattern.h"

#include <algorithm>
#include <array>
#include <cstring>

#include "absl/strings/str_cat.h"
#include "transport/copy.h"
#include "transport/error.h"
#include "transport/layout/cursor.h"
#include "transport/layout/details.h"

namespace osc::transport {
namespace {

// Ways to copy one run. Those of fixed width compile to a few loads and stores.
template <size_t kSize>
struct Exactly {
  static void Move(std::byte* to, const std::byte* from, uint64_t /*length*/) {
    std::memcpy(to, from, kSize);
  }
};
template <size_t kSize>
struct UpToTwice {
  static void Move(std::byte* to, const std::byte* from, uint64_t length) {
    std::memcpy(to, from, kSize);
    std::memcpy(to + length - kSize, from + length - kSize, kSize);
  }
};
struct AnyLength {
  static void Move(std::byte* to, const std::byte* from, uint64_t length) {
    length > kLongestPlainCopy ? CopyLong(to, from, length) : (void)std::memmove(to, from, length);
  }
};

// Calls `use` with the fastest way to copy runs of `length` bytes.
template <typename Use>
[[gnu::always_inline]] inline void WithMover(uint64_t length, Use use) {
  if (length == 8) return use(Exactly<8>());
  if (length == 4) return use(Exactly<4>());
  if (length <= 16) {
    if (length == 16) return use(Exactly<16>());
    if (length > 8) return use(UpToTwice<8>());
    if (length > 4) return use(UpToTwice<4>());
    if (length == 3) return use(UpToTwice<2>());
    if (length == 2) return use(Exactly<2>());
    return use(Exactly<1>());
  }
  if (length <= 32) return use(UpToTwice<16>());
  if (length <= 48) return use(UpToTwice<24>());
  if (length <= 64) return use(UpToTwice<32>());
  if (length <= 128) return use(UpToTwice<64>());
  return use(AnyLength());
}

// For runs that differ in length, where fewer cases mean fewer mispredicted branches.
[[gnu::always_inline]] inline void MoveRun(std::byte* to, const std::byte* from, uint64_t length) {
  if (length > 32) return AnyLength::Move(to, from, length);
  if (length > 16) return UpToTwice<16>::Move(to, from, length);
  if (length >= 8) return UpToTwice<8>::Move(to, from, length);
  if (length >= 4) return UpToTwice<4>::Move(to, from, length);
  if (length >= 2) return UpToTwice<2>::Move(to, from, length);
  *to = *from;
}

// Each side's rows lie its `stride` apart. The addresses come first, to travel in registers.
template <typename To, typename From>
void MoveRows(To to, From from, uint64_t length, uint64_t count, uint64_t rows, int64_t to_stride,
              int64_t from_stride) {
  WithMover(length, [=](auto mover) mutable {
    for (; rows != 0; --rows) {
#pragma GCC unroll 2
      for (uint64_t i = 0; i < count; ++i) mover.Move(to(i), from(i), length);
      to.origin = Displace(to.origin, to_stride);
      from.origin = Displace(from.origin, from_stride);
    }
  });
}

// The tiles differ only in where their runs lie.
[[gnu::always_inline]] inline void MoveTile(const Tile& to, std::byte* to_base, const Tile& from,
                                            const std::byte* from_base) {
  WithAddresses(to.row, to_base, [&]<typename To>(To to_run) {
    WithAddresses(from.row, from_base, [&]<typename From>(From from_run) {
      MoveRows<To, From>(to_run, from_run, to.row.length, to.row.count, to.rows, to.stride,
                         from.stride);
    });
  });
}

// The same runs with no gaps, from offset 0 on.
Tile Packed(const Tile& tile) {
  const Sweep row = {0, tile.row.length, tile.row.count, static_cast<int64_t>(tile.row.length),
                     nullptr};
  return {row, tile.rows, static_cast<int64_t>(tile.row_size())};
}

// Whether the `size` bytes from the start are all of a scattered pattern, and one tile. Most
// transfers are, and a small one takes less time than setting up a cursor.
[[gnu::always_inline]] inline bool IsOneTile(const Pattern& pattern, uint64_t size, Tile& tile) {
  if (pattern.count != 1 || size != pattern.size || pattern.contiguous()) return false;
  const Shape::Details* const details = pattern.shape->details();
  if (details == nullptr || details->common_length == 0) return false;
  std::span<const Dimension> outer = details->dimensions;
  if (details->runs() == 1) {
    tile.row = {details->offsets[0], details->common_length, outer[0].count, outer[0].stride,
                nullptr};
    outer = outer.subspan(1);
  } else {
    tile.row = {0, details->common_length, details->runs(), 0, details->offsets.data()};
  }
  if (outer.empty()) return true;
  tile.rows = outer[0].count;
  tile.stride = outer[0].stride;
  return outer.size() == 1;
}

int64_t FirstOffset(const Sweep& sweep) {
  return sweep.offset + (sweep.offsets != nullptr ? sweep.offsets[0] : 0);
}

void Gather(Cursor& cursor, const std::byte* base, std::byte* packed, uint64_t size) {
  if (cursor.ragged()) {
    return cursor.ForEachRun(size, [=](int64_t offset, uint64_t length) mutable {
      MoveRun(packed, Displace(base, offset), length);
      packed += length;
    });
  }
  while (size != 0) {
    const Tile tile = cursor.Take(size);
    MoveTile(Packed(tile), packed, tile, base);
    packed += tile.size();
    size -= tile.size();
  }
}

void Scatter(Cursor& cursor, std::byte* base, const std::byte* packed, uint64_t size) {
  if (cursor.ragged()) {
    return cursor.ForEachRun(size, [=](int64_t offset, uint64_t length) mutable {
      MoveRun(Displace(base, offset), packed, length);
      packed += length;
    });
  }
  while (size != 0) {
    const Tile tile = cursor.Take(size);
    MoveTile(tile, base, Packed(tile), packed);
    packed += tile.size();
    size -= tile.size();
  }
}

// Walks both sides in step. Where one side's run is longer, it is cut to the other's length.
void CopyInStep(Cursor& to, std::byte* to_base, Cursor& from, const std::byte* from_base,
                uint64_t size) {
  while (size != 0) {
    Tile to_tile = to.Peek();
    Tile from_tile = from.Peek();
    const uint64_t length = std::min(to_tile.row.length, from_tile.row.length);
    const auto runs_in = [length](const Sweep& row) {
      return row.length == length ? row.count : row.length / length;
    };
    const uint64_t count = std::min(runs_in(to_tile.row), runs_in(from_tile.row));
    const bool rows_match =
        to_tile.row.length == from_tile.row.length && to_tile.row.count == from_tile.row.count;
    const uint64_t rows = rows_match ? std::min(to_tile.rows, from_tile.rows) : 1;
    const auto pass = [=](Cursor& cursor, Tile& tile) {
      tile.rows = rows;
      tile.row.count = count;
      if (tile.row.length == length) return cursor.SkipRuns(count, rows);
      tile.row = {FirstOffset(tile.row), length, count, static_cast<int64_t>(length), nullptr};
      cursor.SkipBytes(count * length);
    };
    pass(to, to_tile);
    pass(from, from_tile);
    MoveTile(to_tile, to_base, from_tile, from_base);
    size -= to_tile.size();
  }
}

// Matching up short ragged runs costs more than copying them twice within the cache.
bool HasShortRaggedRuns(const Cursor& cursor, const Pattern& pattern) {
  constexpr uint64_t kShortRun = 256;
  return cursor.ragged() && pattern.size / kShortRun < CountRuns(pattern);
}

void CopyThroughBuffer(Cursor& to, std::byte* to_base, Cursor& from, const std::byte* from_base,
                       uint64_t size) {
  std::array<std::byte, 8192> buffer;
  while (size != 0) {
    const uint64_t piece = std::min<uint64_t>(size, buffer.size());
    Gather(from, from_base, buffer.data(), piece);
    Scatter(to, to_base, buffer.data(), piece);
    size -= piece;
  }
}

bool HaveSameRuns(const Pattern& a, const Pattern& b) {
  return a.shape->details() == b.shape->details() && a.shape->extent() == b.shape->extent();
}

}  // namespace

uint64_t Pattern::MeanRun() const {
  if (contiguous()) return UINT64_MAX;
  const Shape::Details* const details = shape->details();
  return details == nullptr ? shape->size() : details->positions.back() / details->runs();
}

absl::StatusOr<Pattern> Pattern::OfScattered(const Shape& shape, uint64_t count) {
  if (count == 0 || shape.size() == 0) return Pattern();
  int64_t size = 0;
  Reach data = {shape.data_begin(), shape.data_end()};
  if (__builtin_mul_overflow(shape.size(), count, &size) || !data.Repeat(count, shape.extent())) {
    return Error(ErrorClass::kCount,
                 absl::StrCat(count, " repetitions of a layout of size ", shape.size(),
                              " and extent ", shape.extent(), " overflow 64 bits"));
  }
  return Pattern{.shape = &shape,
                 .count = count,
                 .size = static_cast<uint64_t>(size),
                 .begin = static_cast<int64_t>(data.begin),
                 .end = static_cast<int64_t>(data.end)};
}

void ForEachSweep(const Pattern& pattern, uint64_t position, uint64_t size,
                  absl::FunctionRef<void(const Sweep&)> visit) {
  if (size == 0) return;
  if (Tile tile; IsOneTile(pattern, size, tile) && tile.rows == 1) return visit(tile.row);
  Cursor cursor(pattern, position, Cursor::Rows::kLong);
  while (size != 0) {
    Tile tile = cursor.Take(size);
    size -= tile.size();
    visit(tile.row);
    while (--tile.rows != 0) {
      tile.row.offset += tile.stride;
      visit(tile.row);
    }
  }
}

void Pack(const Pattern& pattern, const std::byte* base, uint64_t position,
          std::span<std::byte> packed) {
  if (packed.empty()) return;
  if (pattern.contiguous()) {
    CopyBytes(packed.data(), Displace(base, pattern.begin) + position, packed.size());
    return;
  }
  if (Tile tile; IsOneTile(pattern, packed.size(), tile)) {
    return MoveTile(Packed(tile), packed.data(), tile, base);
  }
  Cursor cursor(pattern, position);
  Gather(cursor, base, packed.data(), packed.size());
}

void Unpack(const Pattern& pattern, std::byte* base, uint64_t position,
            std::span<const std::byte> packed) {
  if (packed.empty()) return;
  if (pattern.contiguous()) {
    CopyBytes(Displace(base, pattern.begin) + position, packed.data(), packed.size());
    return;
  }
  if (Tile tile; IsOneTile(pattern, packed.size(), tile)) {
    return MoveTile(tile, base, Packed(tile), packed.data());
  }
  Cursor cursor(pattern, position);
  Scatter(cursor, base, packed.data(), packed.size());
}

void Unpack(const Sweep& sweep, std::byte* base, const std::byte* packed) {
  MoveTile({sweep}, base, Packed({sweep}), packed);
}

void Copy(const Pattern& to, std::byte* to_base, const Pattern& from, const std::byte* from_base) {
  if (from.size == 0) return;
  if (from.contiguous())
    return Unpack(to, to_base, 0, {Displace(from_base, from.begin), from.size});
  if (to.contiguous()) return Pack(from, from_base, 0, {Displace(to_base, to.begin), from.size});

  if (Tile here, there; IsOneTile(from, from.size, here) && IsOneTile(to, from.size, there) &&
                        here.row.length == there.row.length && here.row.count == there.row.count) {
    return MoveTile(there, to_base, here, from_base);
  }
  const bool same_runs = HaveSameRuns(to, from);
  const Cursor::Rows rows = same_runs ? Cursor::Rows::kNatural : Cursor::Rows::kLong;
  Cursor to_cursor(to, 0, rows);
  Cursor from_cursor(from, 0, rows);
  if (same_runs && from_cursor.ragged()) {
    from_cursor.ForEachRun(from.size, [=](int64_t offset, uint64_t length) {
      MoveRun(Displace(to_base, offset), Displace(from_base, offset), length);
    });
  } else if (HasShortRaggedRuns(to_cursor, to) || HasShortRaggedRuns(from_cursor, from)) {
    CopyThroughBuffer(to_cursor, to_base, from_cursor, from_base, from.size);
  } else {
    CopyInStep(to_cursor, to_base, from_cursor, from_base, from.size);
  }
}

}  // namespace osc::transport
