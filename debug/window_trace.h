// Turns one window's calls into the trace's slices and epochs.
//
//   window_trace.Record(*trace, call, status, began);
#pragma once

#include <atomic>
#include <cstdint>
#include <string>

#include "absl/status/status.h"
#include "debug/call.h"
#include "debug/label.h"
#include "debug/trace.h"

namespace osc::debug {

class WindowTrace {
 public:
  explicit WindowTrace(const Label& label) : label_(label) {}

  // As the call returns.
  void Record(Trace& trace, const Call& call, const absl::Status& status, Trace::TimePoint began);
  void Record(Trace& trace, const Operation& operation, Trace::TimePoint began);

 private:
  std::string WindowArgument() const;
  void RecordEpochs(Trace& trace, const Call& call, const std::string& arguments,
                    Trace::TimePoint now);

  const Label& label_;
  std::atomic<bool> in_fence_epoch_ = false;
};

}  // namespace osc::debug
