#include "debug/window_trace.h"

#include "absl/strings/str_cat.h"

namespace osc::debug {

std::string WindowTrace::WindowArgument() const {
  return absl::StrCat(R"("window":)", JsonString(label_.Name()));
}

void WindowTrace::Record(Trace& trace, const Operation& operation, Trace::TimePoint began) {
  const Trace::TimePoint now = transport::Clock::now();
  trace.Slice("operation", operation.name, began, now,
              absl::StrCat(WindowArgument(), R"(,"target":)", operation.target, R"(,"offset":)",
                           operation.access.offset, R"(,"bytes":)", operation.access.size));
}

void WindowTrace::Record(Trace& trace, const Call& call, const absl::Status& status,
                         Trace::TimePoint began) {
  // A loop of tests would drown all else.
  if (status.ok() && !call.reached) return;
  const Trace::TimePoint now = transport::Clock::now();
  std::string arguments = WindowArgument();
  if (call.target >= 0) absl::StrAppend(&arguments, R"(,"target":)", call.target);
  if (call.verb == Verb::kNotify || call.verb == Verb::kCounter) {
    absl::StrAppend(&arguments, R"(,"counter":)", call.item);
  }
  if (call.verb == Verb::kLock) {
    absl::StrAppend(&arguments, R"(,"exclusive":)",
                    call.lock == LockType::kExclusive ? "true" : "false");
  }
  if (!status.ok()) {
    absl::StrAppend(&arguments, R"(,"error":)", JsonString(std::string(status.message())));
  }
  trace.Slice("call", call.name, began, now, arguments);
  if (status.ok() && call.target != kProcNull) RecordEpochs(trace, call, arguments, now);
}

void WindowTrace::RecordEpochs(Trace& trace, const Call& call, const std::string& arguments,
                               Trace::TimePoint now) {
  enum Track : uint64_t { kFence, kExposure, kAccess, kLockAll, kFirstLock };
  const auto mark = [&](bool begins, const std::string& name, uint64_t track) {
    trace.Epoch(begins, name, label_.serial() << 32 | track, now, begins ? arguments : "");
  };
  const Verb verb = call.verb;
  const bool opens =
      verb == Verb::kPost || verb == Verb::kStart || verb == Verb::kLock || verb == Verb::kLockAll;
  if ((opens || verb == Verb::kFence || verb == Verb::kFree) && in_fence_epoch_.exchange(false)) {
    mark(false, "fence epoch", kFence);
  }
  if (verb == Verb::kFence && (call.assertions & kNoSucceed) == 0) {
    in_fence_epoch_ = true;
    mark(true, "fence epoch", kFence);
  } else if (verb == Verb::kPost || verb == Verb::kWait) {
    mark(opens, "exposure epoch", kExposure);
  } else if (verb == Verb::kStart || verb == Verb::kComplete) {
    mark(opens, "access epoch", kAccess);
  } else if (verb == Verb::kLockAll || verb == Verb::kUnlockAll) {
    mark(opens, "lock on all", kLockAll);
  } else if (verb == Verb::kLock || verb == Verb::kUnlock) {
    mark(opens, absl::StrCat("lock on rank ", call.target),
         kFirstLock + static_cast<uint64_t>(call.target));
  }
}

}  // namespace osc::debug
