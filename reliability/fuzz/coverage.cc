// Gives libFuzzer the coverage of code that GCC compiled with -fsanitize-coverage=trace-pc, so that
// the fuzzers share the objects of the ASan build. The linker's --wrap sends the calls here.
#include "reliability/fuzz/coverage.h"

#include <array>
#include <cstddef>
#include <cstdint>

namespace osc::reliability {
namespace {

constexpr size_t kCounters = 1 << 14;
// libFuzzer reads whatever lies in this section.
[[gnu::used, gnu::section("__libfuzzer_extra_counters")]] std::array<uint8_t, kCounters> counters;

thread_local bool counting = false;
thread_local uintptr_t previous_block = 0;

}  // namespace

CountCoverage::CountCoverage() {
  counting = true;
  previous_block = 0;
}

CountCoverage::~CountCoverage() { counting = false; }

extern "C" [[gnu::no_sanitize("address", "undefined")]] void __wrap___sanitizer_cov_trace_pc() {
  if (!counting) return;
  // Relative, so that a seed gives the same run wherever the program is loaded.
  const uintptr_t place = reinterpret_cast<uintptr_t>(__builtin_return_address(0)) -
                          reinterpret_cast<uintptr_t>(&counters);
  const uintptr_t block = place * 0x9e3779b97f4a7c15 >> 40;
  ++reinterpret_cast<uint8_t*>(&counters)[(block ^ previous_block) % kCounters];
  previous_block = block >> 1;
}

}  // namespace osc::reliability
