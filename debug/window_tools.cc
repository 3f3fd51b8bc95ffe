#include "debug/window_tools.h"

#include <optional>

#include "absl/strings/str_cat.h"
#include "debug/check/checker.h"
#include "debug/process.h"
#include "debug/statistics.h"
#include "debug/trace.h"
#include "debug/window_trace.h"

namespace osc::debug {
namespace {

using transport::Clock;

std::string RouteName(const transport::Port& port, int rank) {
  if (port.member(rank).mapped || rank == port.rank()) return "load and store";
  return transport::Components()[port.member(rank).transport].name;
}

}  // namespace

struct WindowTools::Observers {
  explicit Observers(const Label& label) : trace(label) {}

  WindowTrace trace;
  std::optional<Checker> checker;
  // By rank; empty without OSC_STATS.
  std::vector<Traffic*> traffic;
};

size_t WindowTools::ControlSize() { return options().check ? Exchange::ControlSize() : 0; }

WindowTools::WindowTools(transport::Port& port, sync::Synchronizer& synchronizer,
                         const sync::Notifications& notifications, size_t offset)
    : channel_(port), hang_(channel_, synchronizer, notifications) {
  if (!options().check && !options().stats && Trace::Get() == nullptr) return;
  observers_ = std::make_unique<Observers>(label_);
  if (options().check) {
    observers_->checker.emplace(channel_, synchronizer, offset, [this] { return DescribeRank(); });
  }
}

WindowTools::~WindowTools() = default;

void WindowTools::Prepare() {
  const transport::Port& port = channel_.port();
  if (!options().stats) return;
  observers_->traffic.clear();
  for (int rank = 0; rank < port.size(); ++rank) {
    observers_->traffic.push_back(&TrafficTo(JobRankOf(port.team(), rank), RouteName(port, rank)));
  }
}

absl::Status WindowTools::Observe(const Call& call, Body body) {
  Trace* const trace = Trace::Get();
  const Clock::time_point began = trace != nullptr ? Clock::now() : Clock::time_point();
  absl::Status status = observers_->checker ? observers_->checker->Run(call, body) : body();
  if (trace != nullptr) observers_->trace.Record(*trace, call, status, began);
  if (status.ok() && call.verb == Verb::kNotify && options().stats) {
    ++observers_->traffic[static_cast<size_t>(call.target)]->notifications;
  }
  return status;
}

absl::Status WindowTools::Observe(Operation& operation, Body body) {
  Trace* const trace = Trace::Get();
  const Clock::time_point began = trace != nullptr ? Clock::now() : Clock::time_point();
  absl::Status status = observers_->checker ? observers_->checker->Run(operation, body) : body();
  if (!status.ok()) return status;
  if (trace != nullptr) observers_->trace.Record(*trace, operation, began);
  if (options().stats) observers_->traffic[static_cast<size_t>(operation.target)]->Count(operation);
  return status;
}

void WindowTools::ForgetOrigin(int target, const void* origin) {
  if (observers_->checker) observers_->checker->ForgetOrigin(target, origin);
}

void WindowTools::Settle() {
  if (observing() && observers_->checker) observers_->checker->Settle();
}

std::string WindowTools::DescribeRank() const {
  const int rank = channel_.port().rank();
  return absl::StrCat("rank ", rank,
                      rank == JobRank() ? "" : absl::StrCat(" (", JobRank(), " of the job)"), ", ",
                      label_.Describe());
}

}  // namespace osc::debug
