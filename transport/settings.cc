#include "transport/settings.h"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <string_view>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "transport/error.h"

namespace osc::transport {
namespace {

constexpr auto kSettings = std::to_array<Setting>({
    {"OSC_TRANSPORT", "", "Comma-separated transports that routes may use; empty allows all."},
    {"OSC_ATOMICS", "cpu", "Who runs locks and accumulates: the target's cpu, or its nic."},
    {"OSC_HOST", "", "Ranks with different values behave as if on different hosts."},
    {"OSC_PROGRESS", "on", "The progress thread: on, off, or the number of the CPU to pin it to."},
    {"OSC_SHM_DIRECT", "1", "0 keeps shm from using process_vm_readv and process_vm_writev."},
    {"OSC_STATS", "0", "1 prints traffic, waiting time and the calls served, at exit."},
    {"OSC_CHECK", "0", "1 reports races and other misuse, and makes the job fail."},
    {"OSC_HANG_SECONDS", "60", "Seconds after which a wait says what it waits for; 0 for never."},
    {"OSC_TRACE", "", "A directory that gets a timeline of epochs, operations and waits."},
    {"OSC_TCP_INTERFACES", "",
     "Comma-separated interfaces or subnets that tcp may use between hosts; ^ excludes one."},
    {"OSC_TCP_TIMEOUT", "30", "Seconds that a host may leave tcp unanswered before it is lost."},
    {"OSC_VERBS_DEVICES", "", "Comma-separated DEVICE or DEVICE:PORT that verbs may use."},
    {"OSC_VERBS_GID_INDEX", "", "The GID that verbs uses; empty prefers RoCE v2."},
    {"OSC_VERBS_RESEND_MS", "",
     "Milliseconds until an adapter sends again; empty derives it from OSC_VERBS_TIMEOUT."},
    {"OSC_VERBS_TIMEOUT", "30",
     "Seconds that a host may leave verbs unanswered before it is lost."},
});

const Setting* Find(std::string_view name) {
  const auto* found = std::find_if(kSettings.begin(), kSettings.end(),
                                   [&](const Setting& setting) { return name == setting.name; });
  return found == kSettings.end() ? nullptr : found;
}

}  // namespace

std::span<const Setting> AllSettings() { return kSettings; }

std::string SettingValue(const std::string& name) {
  const Setting* setting = Find(name);
  if (setting == nullptr) std::abort();
  const char* value = std::getenv(setting->name);
  return value != nullptr && *value != '\0' ? value : setting->default_value;
}

absl::Status CheckSettingNames() {
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const std::string_view text = *entry;
    const std::string name(text.substr(0, text.find('=')));
    if (!name.starts_with("OSC_") || name.starts_with("OSC_BUILD_") || Find(name) != nullptr) {
      continue;
    }
    const auto append_name = [](std::string* out, const Setting& each) { *out += each.name; };
    return Error(ErrorClass::kArg, absl::StrCat(name, " is not a setting; the settings are ",
                                                absl::StrJoin(kSettings, ", ", append_name)));
  }
  return absl::OkStatus();
}

absl::Status BadSetting(const std::string& name, const std::string& expected) {
  return Error(ErrorClass::kArg,
               absl::StrCat(name, " is '", SettingValue(name), "', but must be ", expected));
}

}  // namespace osc::transport
