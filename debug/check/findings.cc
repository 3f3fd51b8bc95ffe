#include "debug/check/findings.h"

#include <atomic>
#include <cstdint>

#include "absl/strings/str_cat.h"
#include "debug/process.h"

namespace osc::debug {
namespace {

constexpr uint64_t kMaxPrinted = 50;

std::atomic<uint64_t> found = 0;
std::atomic<uint64_t> printed = 0;

}  // namespace

void Findings::Report(const char* kind, const std::string& key,
                      absl::FunctionRef<std::string()> text) {
  ++found;
  if (printed >= kMaxPrinted || !printed_.insert(kind + key).second) return;
  ++printed;
  Print(absl::StrCat(kind, ": ", place_(), ": ", text()));
}

bool SummarizeFindings() {
  if (found == 0) return false;
  Print(absl::StrCat("rank ", JobRank(), " fails OSC_CHECK: found=", found.load(),
                     " printed=", printed.load()));
  return true;
}

}  // namespace osc::debug
