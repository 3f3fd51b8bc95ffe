// How reports name a window: by its hint osc_name, or else by its number in this process.
//
//   Print(absl::StrCat(label.Describe(), ": ..."));  // window 'grid': ...
#pragma once

#include <atomic>
#include <cstdint>
#include <mutex>
#include <string>

#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"

namespace osc::debug {

// Any thread may use it.
class Label {
 public:
  // Counts from 1.
  uint64_t serial() const { return serial_; }

  void Rename(const std::string& name) {
    const std::lock_guard lock(mutex_);
    name_ = name;
  }
  std::string Name() const {
    const std::lock_guard lock(mutex_);
    return name_.empty() ? absl::StrCat(serial_) : name_;
  }
  // Always one line.
  std::string Describe() const {
    const std::lock_guard lock(mutex_);
    return name_.empty() ? absl::StrCat("window ", serial_)
                         : absl::StrCat("window '", absl::Utf8SafeCEscape(name_), "'");
  }

 private:
  static inline std::atomic<uint64_t> windows_made_ = 0;

  const uint64_t serial_ = ++windows_made_;
  mutable std::mutex mutex_;
  std::string name_;
};

}  // namespace osc::debug
