// memmove for the user's data.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstring>

namespace osc::transport {

// Above this size glibc may copy with `rep movsb`.
inline constexpr size_t kLongestPlainCopy = 2048;

// That instruction is the fastest, but on AMD glibc gives it up for a copy that outgrows the L2
// cache. On Zen 3 it is 15 to 25 times slower if the destination lies just past the source within a
// page, as malloc's large blocks do against a window. The step's size decides whether it runs.
[[gnu::noinline]] inline void CopyLong(void* to, const void* from, size_t size) {
  constexpr uintptr_t kPage = 4096;
  constexpr uintptr_t kVector = 32;
  constexpr size_t kWithinCache = size_t{256} * 1024;
  constexpr size_t kBeyondCache = size_t{1024} * 1024;
  const uintptr_t distance = reinterpret_cast<uintptr_t>(to) - reinterpret_cast<uintptr_t>(from);
  const bool slow = distance % kPage != 0 && distance % kPage < kVector;
  size_t step = slow ? kLongestPlainCopy : kWithinCache;
  if (distance < size || (slow && size >= kBeyondCache)) step = size;
  for (size_t done = 0; done < size; done += step) {
    std::memmove(static_cast<std::byte*>(to) + done, static_cast<const std::byte*>(from) + done,
                 std::min(step, size - done));
  }
}

// Scalars take no call.
inline void CopyBytes(void* to, const void* from, size_t size) {
  if (size == 8) {
    std::memmove(to, from, 8);
  } else if (size == 4) {
    std::memmove(to, from, 4);
  } else if (size > kLongestPlainCopy) {
    CopyLong(to, from, size);
  } else if (size != 0) {
    std::memmove(to, from, size);
  }
}

}  // namespace osc::transport
