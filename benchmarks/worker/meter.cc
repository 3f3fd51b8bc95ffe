#include "benchmarks/worker/meter.h"

#include <signal.h>
#include <time.h>
#include <ucontext.h>

#include <cstdlib>

#include "benchmarks/worker/spec.h"

namespace osc::bench {
namespace {

Counts counted;

#ifdef __x86_64__

constexpr greg_t kTrapFlag = 0x100;
volatile sig_atomic_t stepping = 0;

template <typename Function>
bool IsEntryOf(const void* code, Function* function) {
  return code == reinterpret_cast<const void*>(function);
}

// The processor traps after each instruction for as long as its trap flag is set.
void OnStep(int /*signal*/, siginfo_t* /*info*/, void* context) {
  static const unsigned char* previous = nullptr;
  greg_t* const registers = static_cast<ucontext_t*>(context)->uc_mcontext.gregs;
  registers[REG_EFL] = (registers[REG_EFL] & ~kTrapFlag) | (stepping ? kTrapFlag : 0);
  const auto* const next = reinterpret_cast<const unsigned char*>(registers[REG_RIP]);
  // A string instruction traps at every repetition.
  if (next == previous) return;
  previous = next;
  ++counted.instructions;
  counted.system_calls += next[0] == 0x0f && next[1] == 0x05;
  counted.allocations += IsEntryOf(next, malloc) || IsEntryOf(next, calloc) ||
                         IsEntryOf(next, realloc) || IsEntryOf(next, aligned_alloc) ||
                         IsEntryOf(next, posix_memalign);
}

void StartStepping() {
  struct sigaction action = {};
  action.sa_sigaction = OnStep;
  action.sa_flags = SA_SIGINFO;
  sigaction(SIGTRAP, &action, nullptr);
  stepping = 1;
  asm volatile("int3" ::: "memory");
}

void StopStepping() { stepping = 0; }

#else

void StartStepping() { Die("counting instructions needs x86-64"); }
void StopStepping() {}

#endif

}  // namespace

Meter::Meter(bool counts) : counts_(counts) { counted = {}; }

void Meter::Start() {
  if (counts_) return StartStepping();
  started_ = Now();
}

void Meter::Stop() {
  if (counts_) return StopStepping();
  seconds_ += Now() - started_;
}

Counts Meter::counts() const { return counted; }

double Now() {
  timespec now = {};
  clock_gettime(CLOCK_MONOTONIC, &now);
  return static_cast<double>(now.tv_sec) + 1e-9 * static_cast<double>(now.tv_nsec);
}

void Compute(double seconds) {
  for (const double end = Now() + seconds; Now() < end;) {
  }
}

}  // namespace osc::bench
