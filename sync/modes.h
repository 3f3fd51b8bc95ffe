// The choices that synchronization calls take.
#pragma once

#include <cstdint>

namespace osc {

enum class LockType : uint8_t { kShared, kExclusive };

// MPI's assertions, combined with `|`. A call refuses those that MPI does not give it.
using Assertions = uint32_t;
inline constexpr Assertions kNoCheck = 1;
inline constexpr Assertions kNoStore = 2;
inline constexpr Assertions kNoPut = 4;
inline constexpr Assertions kNoPrecede = 8;
inline constexpr Assertions kNoSucceed = 16;

// Each rank has this many for each window.
inline constexpr int kNotificationCounters = 256;

// As a target, makes a call do nothing.
inline constexpr int kProcNull = -2;

}  // namespace osc
