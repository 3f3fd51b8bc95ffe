#include "osc/window_state.h"

#include <algorithm>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "transport/settings.h"

namespace osc::internal {
namespace {

using transport::Guard;

// A control block holds the synchronizer's words, the accumulator's stripes, the notification
// counters, and what the debugging tools need.
size_t StripesOffset(int ranks) {
  return transport::RoundUp(sync::Control::SizeFor(ranks), alignof(accumulate::Stripes));
}
size_t CountersOffset(int ranks) { return StripesOffset(ranks) + sizeof(accumulate::Stripes); }
size_t ToolsOffset(int ranks) {
  return CountersOffset(ranks) + sizeof(sync::Notifications::Counters);
}

}  // namespace

WindowState::WindowState(const Group& members)
    : group(members),
      ranks(static_cast<unsigned>(members.size())),
      lanes(ranks),
      port(*members.team_),
      synchronizer(port),
      accumulator(port, StripesOffset(members.size())),
      notifications(port, synchronizer, CountersOffset(members.size())),
      tools(port, synchronizer, notifications, ToolsOffset(members.size())) {}

absl::StatusOr<std::shared_ptr<WindowState>> WindowState::Make(const Group& group,
                                                               const Recipe& recipe,
                                                               const Hints& hints) {
  auto state = std::make_shared<WindowState>(group);
  OSC_RETURN_IF_ERROR(state->Run({debug::Verb::kMake, recipe.call}, [&] {
    return state->port.Connect(state->OptionsFor(recipe, hints), [&] { state->Prepare(); });
  }));
  group.windows_->Add(*state);
  const Guard guard(state->port.engine());
  state->port.OnFork([window = state.get()] { window->CloseInlinePaths(); });
  return state;
}

absl::StatusOr<transport::PortOptions> WindowState::OptionsFor(const Recipe& recipe,
                                                               const Hints& hints) {
  if (recipe.size < 0) {
    return Error(ErrorClass::kSize, "the size is negative or does not fit in 63 bits");
  }
  if (recipe.disp_unit <= 0) {
    return Error(ErrorClass::kDisp,
                 absl::StrCat("the displacement unit ", recipe.disp_unit, " is not positive"));
  }
  if (recipe.flavor == Flavor::kCreate && recipe.base == nullptr && recipe.size != 0) {
    return Error(ErrorClass::kBase, "the base is null but the size is not zero");
  }
  OSC_RETURN_IF_ERROR(MergeHints(hints, /*creating=*/true, hints_));
  const auto hint = [&](const char* key) {
    const auto found = hints_.find(key);
    return found == hints_.end() ? std::string() : found->second;
  };
  const std::string atomics =
      hints_.try_emplace("osc_atomics", transport::SettingValue("OSC_ATOMICS")).first->second;
  if (atomics != "cpu" && atomics != "nic")
    return transport::BadSetting("OSC_ATOMICS", "cpu or nic");
  size_t alignment = 1;
  if (!absl::SimpleAtoi(hint("mpi_minimum_memory_alignment"), &alignment)) alignment = 1;
  return transport::PortOptions{
      .flavor = recipe.flavor,
      .base = static_cast<std::byte*>(recipe.base),
      .size = static_cast<uint64_t>(recipe.size),
      .disp_unit = static_cast<uint64_t>(recipe.disp_unit),
      .alignment = std::max(alignment, recipe.alignment),
      .contiguous = hint("alloc_shared_noncontig") != "true",
      .transports = hint("osc_transport"),
      .nic_atomics = atomics == "nic",
      .control_size = ToolsOffset(port.size()) + debug::WindowTools::ControlSize()};
}

void WindowState::Prepare() {
  FollowName();
  tools.Prepare();
  // With no lanes and no inline locks, every call takes the path on which the tools sit.
  synchronizer.Prepare(/*inline_locks=*/!tools.observing());
  if (tools.observing()) return;
  for (int rank = 0; rank < port.size(); ++rank) {
    const transport::Member& member = port.member(rank);
    lanes[static_cast<size_t>(rank)].queues = rank != port.rank() && !port.nic_domain();
    if (!member.mapped) continue;
    lanes[static_cast<size_t>(rank)] = {.base = member.base,
                                        .cells = member.size / member.disp_unit,
                                        .bytes = member.size,
                                        .disp_unit = member.disp_unit,
                                        .stripes = accumulator.StripesOf(rank),
                                        .origin = port.rank(),
                                        .quiet = !port.streamed()};
  }
}

void WindowState::FollowName() {
  if (const auto name = hints_.find("osc_name"); name != hints_.end()) {
    tools.label().Rename(name->second);
  }
}

absl::Status WindowState::DescribeError(const char* call, const int* target,
                                        const absl::Status& status) const {
  return WithContext(target == nullptr
                         ? absl::StrCat(call, " on rank ", port.rank())
                         : absl::StrCat(call, " on rank ", port.rank(), ", target ", *target),
                     status);
}

absl::Status WindowState::CheckRank(int rank) const {
  if (HasRank(rank)) return absl::OkStatus();
  return Error(ErrorClass::kRank, absl::StrCat("the window's ranks are 0 to ", ranks - 1));
}

absl::StatusOr<std::vector<int>> WindowState::Translate(const Group& other) const {
  absl::flat_hash_map<transport::PeerIndex, size_t> place_of;
  for (int rank = 0; rank < other.size(); ++rank) {
    place_of.emplace(other.team_->peer(rank), place_of.size());
  }
  std::vector<int> translated(place_of.size(), -1);
  for (int rank = 0; rank < port.size(); ++rank) {
    const auto found = place_of.find(group.team_->peer(rank));
    if (found != place_of.end()) translated[found->second] = rank;
  }
  const auto missing = std::find(translated.begin(), translated.end(), -1);
  if (missing == translated.end()) return translated;
  return Error(ErrorClass::kGroup, absl::StrCat("rank ", missing - translated.begin(),
                                                " of the group is not in the window"));
}

absl::Status WindowState::AwaitDirectSources(int rank) {
  const Guard guard(port.engine());
  transport::Route* const route = HasRank(rank) ? port.FindRoute(rank) : nullptr;
  if (route == nullptr) return absl::OkStatus();
  return Describe("Put", rank, route->Await({.direct = route->direct().LocalMark()}));
}

absl::Status WindowState::Free() {
  const absl::Status status =
      tools.Run({debug::Verb::kFree, "Free"}, [&] { return synchronizer.AgreeToClose(); });
  bool failed = false;
  {
    const Guard guard(port.engine());
    failed = !port.status().ok();
  }
  // A refusal leaves the window usable; a failed window can only be let go.
  if (status.ok() || failed) Close(/*agreed=*/status.ok());
  return status.ok() ? TakeLeftError() : Describe("Free", status);
}

void WindowState::Abandon(const char* what) {
  const Guard guard(port.engine());
  if (!port.status().ok()) return;
  port.Fail(Error(ErrorClass::kWin, absl::StrCat("rank ", port.rank(), " abandoned ", what)));
}

void WindowState::Close(bool agreed) {
  transport::Remains remains = Shut();
  const Guard guard(port.engine());
  port.engine().Dispose(std::move(remains), agreed);
}

transport::Remains WindowState::Shut() {
  group.windows_->Remove(*this);
  const Guard guard(port.engine());
  CloseInlinePaths();
  return port.Close();
}

void WindowState::CloseInlinePaths() {
  std::fill(lanes.begin(), lanes.end(), Lane());
  synchronizer.Close();
}

void WindowState::Leave(const absl::Status& error) {
  if (error.ok()) return;
  const Guard guard(port.engine());
  left_error_.Update(error);
  has_left_error_ = true;
}

absl::Status WindowState::TakeLeftErrorSlowly() {
  const Guard guard(port.engine());
  has_left_error_ = false;
  return std::exchange(left_error_, absl::OkStatus());
}

Hints WindowState::hints() {
  const Guard guard(port.engine());
  Hints all = WithDefaults(hints_);
  all["osc_atomics"] = port.nic_domain() ? "nic" : "cpu";
  all["osc_transport"] = port.RouteNames();
  return all;
}

absl::Status WindowState::SetHints(const Hints& hints) {
  const Guard guard(port.engine());
  OSC_RETURN_IF_ERROR(Describe("SetHints", MergeHints(hints, /*creating=*/false, hints_)));
  FollowName();
  return absl::OkStatus();
}

void OpenWindows::Add(WindowState& window) {
  const std::lock_guard lock(mutex_);
  windows_.insert(&window);
}

void OpenWindows::Remove(WindowState& window) {
  const std::lock_guard lock(mutex_);
  windows_.erase(&window);
}

void OpenWindows::SettleAll() {
  const std::lock_guard lock(mutex_);
  for (WindowState* window : windows_) window->tools.Settle();
}

std::vector<transport::Remains> OpenWindows::ShutAll() {
  const std::lock_guard lock(mutex_);
  std::vector<transport::Remains> remains;
  for (WindowState* window : std::exchange(windows_, {})) remains.push_back(window->Shut());
  return remains;
}

}  // namespace osc::internal
