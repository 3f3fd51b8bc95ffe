#include "reliability/deaths/fuse.h"

#include <sys/time.h>
#include <unistd.h>

#include <array>
#include <charconv>
#include <csignal>
#include <ctime>

namespace osc::reliability {
namespace {

void Die(int /*signal*/) {
  std::array<char, 32> line = {"died at "};
  char* end = std::to_chars(&line[8], &line.back(), MonotonicNanoseconds()).ptr;
  *end++ = '\n';
  [[maybe_unused]] const ssize_t written =
      write(STDOUT_FILENO, line.data(), static_cast<size_t>(end - line.data()));
  raise(SIGKILL);
}

}  // namespace

int64_t MonotonicNanoseconds() {
  timespec now{};
  clock_gettime(CLOCK_MONOTONIC, &now);
  return now.tv_sec * 1'000'000'000 + now.tv_nsec;
}

void DieAfterMicroseconds(int microseconds) {
  std::signal(SIGALRM, &Die);
  const itimerval timer = {{}, {microseconds / 1'000'000, microseconds % 1'000'000}};
  setitimer(ITIMER_REAL, &timer, nullptr);
}

void DieAfterInstructions(int count) {
#if defined(__x86_64__) && !defined(__SANITIZE_ADDRESS__) && !defined(__SANITIZE_THREAD__)
  static volatile sig_atomic_t left = 0;
  left = count;
  std::signal(SIGTRAP, [](int signal) {
    left = left - 1;
    if (left == 0) Die(signal);
  });
  constexpr uint64_t kTrapFlag = 0x100;
  __builtin_ia32_writeeflags_u64(__builtin_ia32_readeflags_u64() | kTrapFlag);
#else
  DieAfterMicroseconds(count);
#endif
}

}  // namespace osc::reliability
