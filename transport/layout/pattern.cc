#include "transport/layout/pattern.h"

#include <algorithm>
#include <array>
#include <cstring>

#include "absl/strings/str_cat.h"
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
    std::memmove(to, from, length);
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

template <typename To, typename From>
void MoveRuns(To to, From from, uint64_t length, uint64_t count) {
  WithMover(length, [=](auto mover) {
#pragma GCC unroll 4
    for (uint64_t i = 0; i < count; ++i) mover.Move(to(i), from(i), length);
  });
}

// Copies `count` runs of `length` bytes between the places where two sweeps' runs begin.
[[gnu::always_inline]] inline void MoveSweep(const Sweep& to, std::byte* to_base, const Sweep& from,
                                             const std::byte* from_base, uint64_t length,
                                             uint64_t count) {
  WithAddresses(to, to_base, [&](auto to_run) {
    WithAddresses(from, from_base,
                  [&](auto from_run) { MoveRuns(to_run, from_run, length, count); });
  });
}

// Runs of `length` bytes with no gaps, from `offset` on.
Sweep Dense(int64_t offset, uint64_t length) {
  return {offset, length, 0, static_cast<int64_t>(length), nullptr};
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
    const Sweep sweep = cursor.Take(size);
    MoveSweep(Dense(0, sweep.length), packed, sweep, base, sweep.length, sweep.count);
    packed += sweep.count * sweep.length;
    size -= sweep.count * sweep.length;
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
    const Sweep sweep = cursor.Take(size);
    Unpack(sweep, base, packed);
    packed += sweep.count * sweep.length;
    size -= sweep.count * sweep.length;
  }
}

// Walks both sides in step. Where one side's run is longer, it is cut to the other's length.
void CopyInStep(Cursor& to, std::byte* to_base, Cursor& from, const std::byte* from_base,
                uint64_t size) {
  while (size != 0) {
    Sweep to_sweep = to.Peek();
    Sweep from_sweep = from.Peek();
    const uint64_t length = std::min(to_sweep.length, from_sweep.length);
    const auto runs_in = [length](const Sweep& sweep) {
      return sweep.length == length ? sweep.count : sweep.length / length;
    };
    const uint64_t count = std::min(runs_in(to_sweep), runs_in(from_sweep));
    const auto pass = [length, count](Cursor& cursor, Sweep& sweep) {
      if (sweep.length == length) return cursor.SkipRuns(count);
      sweep = Dense(FirstOffset(sweep), length);
      cursor.SkipBytes(count * length);
    };
    pass(to, to_sweep);
    pass(from, from_sweep);
    MoveSweep(to_sweep, to_base, from_sweep, from_base, length, count);
    size -= count * length;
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
  Cursor cursor(pattern, position, Cursor::Runs::kMayCut);
  while (size != 0) {
    const Sweep sweep = cursor.Take(size);
    size -= sweep.count * sweep.length;
    visit(sweep);
  }
}

void Pack(const Pattern& pattern, const std::byte* base, uint64_t position,
          std::span<std::byte> packed) {
  if (packed.empty()) return;
  if (pattern.contiguous()) {
    std::memmove(packed.data(), Displace(base, pattern.begin) + position, packed.size());
    return;
  }
  Cursor cursor(pattern, position);
  Gather(cursor, base, packed.data(), packed.size());
}

void Unpack(const Pattern& pattern, std::byte* base, uint64_t position,
            std::span<const std::byte> packed) {
  if (packed.empty()) return;
  if (pattern.contiguous()) {
    std::memmove(Displace(base, pattern.begin) + position, packed.data(), packed.size());
    return;
  }
  Cursor cursor(pattern, position);
  Scatter(cursor, base, packed.data(), packed.size());
}

void Unpack(const Sweep& sweep, std::byte* base, const std::byte* packed) {
  MoveSweep(sweep, base, Dense(0, sweep.length), packed, sweep.length, sweep.count);
}

void Copy(const Pattern& to, std::byte* to_base, const Pattern& from, const std::byte* from_base) {
  if (from.size == 0) return;
  if (from.contiguous())
    return Unpack(to, to_base, 0, {Displace(from_base, from.begin), from.size});
  if (to.contiguous()) return Pack(from, from_base, 0, {Displace(to_base, to.begin), from.size});

  Cursor to_cursor(to, 0);
  Cursor from_cursor(from, 0);
  if (from_cursor.ragged() && HaveSameRuns(to, from)) {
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
