// Kills this process a little later, wherever it then is.
//
//   DieAfterInstructions(17);
//   window.Unlock(target);
//
// The last thing that the process does is to print "died at NANOSECONDS" of CLOCK_MONOTONIC.
#pragma once

#include <cstdint>

namespace osc::reliability {

int64_t MonotonicNanoseconds();

// Catches other threads at work, and this one inside system calls.
void DieAfterMicroseconds(int microseconds);

// Counts this thread's instructions with x86's trap flag, which finds gaps that are too short for a
// timer. Where that cannot be done, it takes `count` as microseconds.
void DieAfterInstructions(int count);

}  // namespace osc::reliability
