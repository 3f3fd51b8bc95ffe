// The local completion of one operation: its buffers may be reused, and fetched data has arrived.
//
//   OSC_ASSIGN_OR_RETURN(osc::Request request, epoch.RequestGet(right, 0, std::span(row)));
//   OSC_RETURN_IF_ERROR(request.Wait());
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <utility>

#include "absl/status/statusor.h"
#include "transport/route.h"

namespace osc {

namespace internal {
class WindowState;
}

// Active from its operation until a wait or a test reports it complete. It may be dropped, or
// outlive its epoch and window: the flush that ends the epoch completes the operation too.
class [[nodiscard]] Request {
 public:
  // Inactive.
  Request() = default;
  Request(Request&& other) noexcept { *this = std::move(other); }
  Request& operator=(Request&& other) noexcept {
    window_ = std::move(other.window_);
    target_ = other.target_;
    if (pending()) ticket_ = other.ticket_;
    operation_ = other.operation_;
    queued_ = other.queued_;
    active_ = std::exchange(other.active_, false);
    return *this;
  }

  bool active() const { return active_; }
  // Whether a wait could block: false if the operation was complete when it was issued.
  bool pending() const { return window_ != nullptr; }

  // These succeed at once on an inactive request.
  absl::Status Wait() {
    active_ = false;
    return pending() ? Finish("Wait", /*wait=*/true) : absl::OkStatus();
  }
  absl::StatusOr<bool> Test();

  // Waits for all, and returns the first error.
  static absl::Status WaitAll(std::span<Request> requests);

  struct Finished {
    // Empty if no request was active.
    std::optional<size_t> index;
    absl::Status status;
  };
  static Finished WaitAny(std::span<Request> requests);

 private:
  friend class UntypedWindow;

  // For an operation that is not yet complete, before Begin.
  void Follow(const std::shared_ptr<internal::WindowState>& window,
              const transport::Ticket& ticket) {
    window_ = window;
    ticket_ = ticket;
  }
  void Begin(int target) {
    target_ = target;
    operation_ = 0;
    queued_ = pending();
    active_ = true;
  }
  transport::Route& route() const;
  absl::Status Finish(const char* name, bool wait);
  // Under the engine's lock. Returns whether the operation has ended.
  bool Advance(bool wait, absl::Status& outcome) const;

  std::shared_ptr<internal::WindowState> window_;
  int target_ = 0;
  transport::Ticket ticket_;
  // The race checker keeps a request pending, to hear of its wait, even if nothing is queued.
  uint64_t operation_ = 0;
  bool queued_ = false;
  bool active_ = false;
};

}  // namespace osc
