#include "conformance/testee/resources.h"

#include <malloc.h>
#include <unistd.h>

#include <csignal>
#include <ctime>
#include <filesystem>
#include <fstream>
#include <iterator>

#include "absl/strings/str_cat.h"

namespace osc::conformance {
namespace {

std::vector<std::string> Mappings() {
  std::ifstream maps("/proc/self/maps");
  std::vector<std::string> lines;
  for (std::string line; std::getline(maps, line);) lines.push_back(line);
  return lines;
}

}  // namespace

Resources MeasureResources() {
  const auto heap = mallinfo2();
  return {static_cast<int64_t>(heap.uordblks + heap.hblkhd),
          std::distance(std::filesystem::directory_iterator("/proc/self/fd"), {}),
          std::ssize(Mappings())};
}

std::string Growth(const Resources& before, const Resources& after) {
  std::string text;
  const auto compare = [&](const char* what, int64_t Resources::* field, int64_t allowance) {
    if (after.*field <= before.*field + allowance) return;
    absl::StrAppend(&text, text.empty() ? "" : "; ", what, " grew from ", before.*field, " to ",
                    after.*field);
  };
  compare("the heap's bytes", &Resources::heap_bytes, 256 << 10);
  compare("descriptors", &Resources::descriptors, 8);
  compare("mappings", &Resources::mappings, 64);
  return text;
}

std::vector<std::string> Traces() {
  std::vector<std::string> paths = {absl::StrCat("/proc/", getpid(), "/exe")};
  for (const std::string& line : Mappings()) {
    const size_t path = line.find('/');
    if (line.contains(" rw-s ") && path != std::string::npos && !line.ends_with("(deleted)")) {
      std::error_code ignored;
      if (std::filesystem::is_regular_file(line.substr(path), ignored))
        paths.push_back(line.substr(path));
    }
  }
  return paths;
}

bool Suspend(int64_t milliseconds) {
  sigevent event = {};
  event.sigev_notify = SIGEV_SIGNAL;
  event.sigev_signo = SIGCONT;
  // It repeats, in case the first signal comes before the stop.
  const timespec period = {milliseconds / 1000, milliseconds % 1000 * 1'000'000 + 1};
  const itimerspec schedule = {period, period};
  timer_t timer = {};
  if (timer_create(CLOCK_MONOTONIC, &event, &timer) != 0) return false;
  const bool stopped = timer_settime(timer, 0, &schedule, nullptr) == 0 && raise(SIGSTOP) == 0;
  timer_delete(timer);
  return stopped;
}

}  // namespace osc::conformance
