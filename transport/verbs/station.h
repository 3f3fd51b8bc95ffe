// What all of a process's connections share: the rails, and on the first of them the receive queue,
// the datagram pair and the door.
#pragma once

#include <chrono>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "absl/status/statusor.h"
#include "transport/verbs/memory.h"
#include "transport/verbs/protocol.h"
#include "transport/verbs/work_queue.h"

namespace osc::transport::verbs {

class Station {
 public:
  static absl::StatusOr<std::unique_ptr<Station>> Open(PeerId self);

  PeerId self() const { return self_; }
  const Card& card() const { return card_; }
  std::chrono::seconds timeout() const { return timeout_; }
  const std::vector<std::unique_ptr<Rail>>& rails() const { return rails_; }
  Adapter& main_adapter() const { return rails_[0]->adapter(); }
  ExposedRanges& exposed() { return exposed_; }

  absl::StatusOr<std::shared_ptr<const Registration>> Register(std::span<const std::byte> memory,
                                                               int access) const;

  // A pair on the first rail that takes its messages from the shared receive queue.
  absl::StatusOr<QueuePair> NewReceivingPair(ibv_qp_type type, uint32_t depth);

  // May lose the greeting, as the network may. `path` must outlive the station's datagrams.
  absl::Status Greet(ibv_ah* path, uint32_t pair, const Greeting& greeting);
  bool greetings_have_left() const { return datagrams_->idle(); }
  void StopGreeting() { datagrams_.reset(); }

  CompletionQueue& arrivals() { return arrivals_; }
  std::span<const std::byte> BytesOf(const ibv_wc& arrival) const;
  // The greeting, if that is what arrived and it holds this process's secret.
  std::optional<Greeting> GreetingIn(const ibv_wc& arrival) const;
  // Gives the arrivals' buffers back to the receive queue.
  absl::Status Recycle(std::span<const ibv_wc> arrivals);

  // Finishes and posts work on all rails. What happened is kept for TakeNews.
  void Progress();
  void NoteNews() { news_ = true; }
  bool has_news() const { return news_; }
  bool TakeNews() { return std::exchange(news_, false); }

  // In the child of a fork: lets go of the devices, and so of the parent's queue pairs.
  void LeaveToParent();
  bool left_to_parent() const { return left_to_parent_; }

 private:
  Station() = default;

  absl::Status OpenMainRail();
  absl::Status Offer(uint64_t buffer);

  PeerId self_ = 0;
  std::chrono::seconds timeout_{};
  Card card_;
  std::vector<std::unique_ptr<Rail>> rails_;
  ExposedRanges exposed_;
  CompletionQueue arrivals_;
  Slab receive_buffers_;
  Handle<ibv_srq> receives_;
  std::optional<WorkQueue> datagrams_;
  absl::Status datagram_failure_;
  std::optional<Door> door_;
  bool news_ = false;
  bool left_to_parent_ = false;
};

}  // namespace osc::transport::verbs
