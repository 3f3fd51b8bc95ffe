#include "osc/request.h"

#include "osc/window_state.h"

namespace osc {

using transport::Guard;

transport::Route& Request::route() const { return *window_->port.FindRoute(target_); }

bool Request::Advance(bool wait, absl::Status& outcome) const {
  if (wait) {
    outcome = route().Await(ticket_);
  } else if (!route().Reached(ticket_)) {
    window_->port.engine().Progress();
    if (!route().Reached(ticket_)) {
      outcome = route().Health(/*probe=*/true);
      return !outcome.ok();
    }
  }
  if (outcome.ok()) outcome = route().TakeRefusal(ticket_);
  return true;
}

absl::Status Request::Finish(const char* name, bool wait) {
  active_ = false;
  if (!pending()) return absl::OkStatus();
  debug::Call call = {
      .verb = debug::Verb::kRequest, .name = name, .target = target_, .item = operation_};
  absl::Status status = window_->Run(call, [&] {
    absl::Status outcome;
    const Guard guard(window_->port.engine());
    call.reached = !queued_ || Advance(wait, outcome);
    return outcome;
  });
  active_ = !call.reached;
  if (call.reached) window_ = nullptr;
  return status;
}

absl::StatusOr<bool> Request::Test() {
  OSC_RETURN_IF_ERROR(Finish("Test", /*wait=*/false));
  return !active_;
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
    if (requests[i].active_ && !requests[i].queued_) return {i, requests[i].Wait()};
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
    const debug::Call call = {debug::Verb::kRequest, "WaitAny"};
    const debug::Scope scope(call, &window->tools);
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
