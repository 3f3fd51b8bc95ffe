// The origin buffers of one target's open operations, each with a digest from when it was issued.
//
//   buffers.Watch(operation);
//   buffers.Check(/*selection=*/{}, "Flush", target, findings);
//
// Used under the engine's lock, which keeps another thread's flush from returning, and so its
// buffers from going away, while they are read.
#pragma once

#include <cstddef>
#include <cstdint>
#include <deque>
#include <memory>
#include <optional>
#include <thread>

#include "debug/call.h"
#include "debug/check/clock.h"
#include "debug/check/findings.h"
#include "debug/check/footprint.h"
#include "transport/access.h"

namespace osc::debug {

// Which open operations a call completes.
struct Selection {
  bool Has(uint64_t operation, std::thread::id issuer) const {
    return id.value_or(operation) == operation && thread.value_or(issuer) == issuer;
  }

  std::optional<uint64_t> id = {};
  std::optional<std::thread::id> thread = {};
};

class OriginBuffers {
 public:
  void Watch(const Operation& operation);
  void Forget(const void* base);
  // Once this process learns that the target has seen the notification, the buffers are free too.
  void NoteNotification(const Stamp& stamp);
  // Reports the selected buffers that have changed, and stops watching all the selected.
  void Check(const Selection& selection, const char* call, int target, Findings& findings);

 private:
  struct Entry {
    uint64_t id;
    std::thread::id thread;
    const char* call;
    const std::byte* base;
    std::unique_ptr<transport::KeptPattern> pattern;
    Span at_target;
    size_t digest;
    std::optional<Stamp> notified = {};
  };

  std::deque<Entry> entries_;
};

}  // namespace osc::debug
