// Says, once, what a wait that has outlasted OSC_HANG_SECONDS waits for:
//
//   osc: waiting for 60 s in Lock: rank 3, window 'grid': exclusive lock on rank 0, held by rank 5
//
// A rank knows too little by itself, so it asks the others where they stand, and their progress
// threads answer. Used under the engine's lock.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <thread>
#include <vector>

#include "debug/call.h"
#include "debug/channel.h"
#include "sync/notifications.h"
#include "sync/synchronizer.h"

namespace osc::debug {

// For each probe of a wait.
void WatchForHang();

// Such as "ranks 1, 4-6". They must be in order.
std::string ListRanks(const std::vector<int>& ranks);

// One window's part in it.
class HangInquiry final : private Listener {
 public:
  HangInquiry(Channel& channel, const sync::Synchronizer& synchronizer,
              const sync::Notifications& notifications);

  void Ask(const Call& call);
  // What the calling thread waits for, once all have answered or have had time to.
  std::optional<std::string> Conclude(const Call& call);

 private:
  struct Inquiry {
    uint64_t number = 0;
    transport::Clock::time_point deadline;
    // By each rank that was asked.
    std::map<int, std::optional<sync::Standing>> answers;
  };

  bool Hear(int sender, transport::Reader& message) override;
  std::vector<int> Unconfirmed(const Call& call) const;
  std::string Explain(const Call& call, const Inquiry& inquiry) const;
  std::string ExplainBarrier(const Call& call, const Inquiry& inquiry) const;
  // Empty if nobody is known to be in the way.
  std::string ExplainLock(const Call& call, int target, const Inquiry& inquiry) const;

  Channel& channel_;
  const transport::Port& port_;
  const sync::Synchronizer& synchronizer_;
  const sync::Notifications& notifications_;
  uint64_t inquiries_made_ = 0;
  std::map<std::thread::id, Inquiry> inquiries_;
};

}  // namespace osc::debug
