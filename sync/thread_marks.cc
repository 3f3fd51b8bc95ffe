#include "sync/thread_marks.h"

#include "absl/container/inlined_vector.h"

namespace osc::sync {

using transport::Route;
using transport::Ticket;

void ThreadMarks::Note(std::thread::id thread, int rank) {
  const Route* const route = port_.FindRoute(rank);
  if (route != nullptr && !route->settled()) {
    marks_[{thread, rank}] = {.confirmed = route->load(), .direct = route->OrderedTicket().direct};
  }
}

absl::Status ThreadMarks::Flush(std::optional<int> rank) {
  if (!kept_) {
    kept_ = true;
    for (int each = 0; each < port_.size(); ++each) Note(std::thread::id(), each);
  }
  // Other threads change the marks while this one waits.
  absl::InlinedVector<std::pair<Route*, Ticket>, 8> tickets;
  for (const auto& [key, ticket] : marks_) {
    const bool mine = key.first == std::this_thread::get_id() || key.first == std::thread::id();
    if (!mine || rank.value_or(key.second) != key.second) continue;
    Route& route = *port_.FindRoute(key.second);
    if (!route.Reached(ticket)) route.RemoteTicket();
    tickets.emplace_back(&route, ticket);
  }
  port_.engine().PushAll();
  absl::Status status;
  for (const auto& [route, ticket] : tickets) {
    status.Update(route->Await(ticket));
    status.Update(route->TakeRefusal(ticket));
  }
  if (!port_.status().ok()) return port_.status();
  absl::erase_if(marks_, [&](const auto& mark) {
    Route& route = *port_.FindRoute(mark.first.second);
    return route.settled() || (mark.first.first == std::thread::id() && route.Reached(mark.second));
  });
  return status;
}

}  // namespace osc::sync
