#include "osc/request.h"

#include <algorithm>

#include "osc/window_state.h"

namespace osc {

using transport::Guard;

transport::Route& Request::route() const { return *window_->port.FindRoute(target_); }

absl::Status Request::Retire(const char* call, absl::Status status) {
  if (status.ok()) status = route().TakeRefusal(ticket_);
  active_ = false;
  status = window_->Describe(call, target_, std::move(status));
  window_ = nullptr;
  return status;
}

absl::Status Request::Wait() {
  active_ = false;
  if (!pending()) return absl::OkStatus();
  // The window must outlive the guard.
  const auto window = window_;
  const Guard guard(window->port.engine());
  return Retire("Wait", route().Await(ticket_));
}

absl::StatusOr<bool> Request::Test() {
  if (!pending()) {
    active_ = false;
    return true;
  }
  const auto window = window_;
  const Guard guard(window->port.engine());
  if (!route().Reached(ticket_)) window->port.engine().Progress();
  const bool reached = route().Reached(ticket_);
  absl::Status status = reached ? absl::OkStatus() : route().Health(/*probe=*/true);
  if (!reached && status.ok()) return false;
  OSC_RETURN_IF_ERROR(Retire("Test", std::move(status)));
  return true;
}

absl::Status Request::WaitAll(std::span<Request> requests) {
  absl::Status status;
  for (Request& request : requests) status.Update(request.Wait());
  return status;
}

Request::Finished Request::WaitAny(std::span<Request> requests) {
  std::shared_ptr<internal::WindowState> window;
  for (size_t i = 0; i < requests.size(); ++i) {
    if (requests[i].pending()) window = requests[i].window_;
    if (requests[i].active_ && !requests[i].pending()) return {i, requests[i].Wait()};
  }
  if (window == nullptr) return {};
  size_t index = 0;
  absl::Status status;
  {
    const auto find = [&](auto has_ended) {
      for (index = 0; index < requests.size(); ++index) {
        if (requests[index].pending() && has_ended(requests[index])) return true;
      }
      return false;
    };
    size_t failed = 0;
    const Guard guard(window->port.engine());
    status = window->port.engine().Wait(
        [&] { return find([](Request& each) { return each.route().Reached(each.ticket_); }); },
        [&](bool probe) {
          absl::Status health;
          find([&](Request& each) { return !(health = each.route().Health(probe)).ok(); });
          failed = index;
          return health;
        });
    if (!status.ok()) index = failed;
  }
  // It has ended, so this returns at once with its outcome.
  return {index, requests[index].Wait()};
}

}  // namespace osc
