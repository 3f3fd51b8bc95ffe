// The target's side of the checker: takes origins' reports of their accesses and locks, and finds
// the races and the false promises among them. It also defines those reports.
//
//   Review::AddLock(report, held, Tick());    // at the origin
//   review.Take(origin, reader);              // at the target, under the engine's lock
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <thread>
#include <tuple>
#include <vector>

#include "debug/call.h"
#include "debug/check/clock.h"
#include "debug/check/findings.h"
#include "debug/check/shadow.h"
#include "sync/modes.h"
#include "transport/wire.h"

namespace osc::debug {

// An access that its origin has yet to complete.
struct OpenAccess {
  OpenAccess(const Operation& operation, std::optional<Stamp> issued, bool fetched_before);

  uint64_t id;
  std::thread::id thread = std::this_thread::get_id();
  std::shared_ptr<const Times> start = Now();
  std::string description;
};

struct HeldLock {
  LockType type = LockType::kShared;
  bool unchecked = false;
  std::shared_ptr<const Times> start = Now();
};

class Review {
 public:
  explicit Review(Findings& findings) : findings_(findings), shadow_(findings) {}

  // With no `end`, the accesses last until the target's next EndExposure.
  static void AddAccesses(transport::Writer& report, std::span<const OpenAccess> accesses,
                          std::optional<Stamp> end);
  static void AddLock(transport::Writer& report, const HeldLock& lock, const Stamp& end);

  // Returns false if the report is malformed.
  bool Take(int origin, transport::Reader& report);
  void EndExposure(const Stamp& end);

 private:
  bool TakeAccesses(int origin, transport::Reader& report);
  void TakeLock(int origin, transport::Reader& report);

  Findings& findings_;
  Shadow shadow_;
  std::vector<Visit> exposed_;
  // The latest few by origin, whether exclusive, and whether unchecked.
  std::map<std::tuple<int, bool, bool>, std::vector<Interval>> locks_;
};

}  // namespace osc::debug
