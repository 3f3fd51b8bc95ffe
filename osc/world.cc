#include "osc/world.h"

#include <algorithm>
#include <bit>
#include <mutex>

#include "absl/container/flat_hash_map.h"
#include "absl/strings/str_cat.h"
#include "debug/collective.h"
#include "debug/process.h"
#include "osc/window_state.h"
#include "transport/engine.h"
#include "transport/memory.h"
#include "transport/team.h"

namespace osc {
namespace {

struct Allocation {
  std::shared_ptr<transport::Engine> engine;
  transport::Memory memory;
};

struct Allocations {
  std::mutex mutex;
  absl::flat_hash_map<void*, Allocation> by_address;
};

Allocations& AllAllocations() {
  static auto& allocations = *new Allocations;
  return allocations;
}

}  // namespace

int Group::rank() const { return team_->rank(); }
int Group::size() const { return team_->size(); }

absl::StatusOr<Group> Group::Subgroup(std::span<const int> ranks, uint64_t tag) const {
  OSC_RETURN_IF_ERROR(WithContext("Subgroup", team_->CheckRanks(ranks)));
  return Group(std::make_shared<transport::Team>(team_->Subset(ranks, tag)), windows_);
}

absl::Status Group::Barrier() const {
  return WithContext("Barrier", debug::AllGather("Barrier", *team_, "").status());
}

absl::StatusOr<std::vector<std::string>> Group::AllGatherBytes(const std::string& mine) const {
  auto all = debug::AllGather("AllGather", *team_, mine);
  if (!all.ok()) return WithContext("AllGather", all.status());
  return all;
}

absl::StatusOr<World> World::Join() {
  const absl::StatusOr<Bootstrap> bootstrap = LauncherBootstrap();
  if (!bootstrap.ok()) return WithContext("Join", bootstrap.status());
  return Join(*bootstrap);
}

absl::StatusOr<World> World::Join(const Bootstrap& bootstrap) {
  absl::StatusOr<transport::Team> team = transport::Team::Join(bootstrap);
  if (!team.ok()) return WithContext("Join", team.status());
  OSC_RETURN_IF_ERROR(WithContext("Join", debug::Join(bootstrap, *team)));
  return World(std::make_shared<transport::Team>(*std::move(team)),
               std::make_shared<internal::OpenWindows>());
}

absl::Status World::Finalize() const {
  windows_->SettleAll();
  absl::Status status = debug::AllGather("Finalize", *team_, "").status();
  std::vector<transport::Remains> all = windows_->ShutAll();
  // Until a neighbour has shut its windows too, its handlers may touch this rank's locks.
  status.Update(team_->AllGather(std::string()).status());
  const transport::Guard guard(*team_->engine());
  for (transport::Remains& remains : all) team_->engine()->Dispose(std::move(remains), status.ok());
  return WithContext("Finalize", status);
}

bool World::Progress() const { return team_->engine()->TryProgress(); }

void World::SetIdleHook(void (*hook)()) { transport::Engine::SetIdleHook(hook); }

uint64_t World::messages_sent() const {
  const transport::Guard guard(*team_->engine());
  return team_->engine()->statistics().messages_sent;
}

absl::StatusOr<std::vector<TransportReport>> QueryTransports() {
  OSC_ASSIGN_OR_RETURN(const auto engine, transport::Engine::Acquire());
  const transport::Guard guard(*engine);
  const transport::Directory& directory = engine->directory();
  std::vector<TransportReport> reports;
  for (size_t index = 0; index < directory.size(); ++index) {
    const transport::Component& component = transport::Components()[index];
    transport::Transport* const opened = directory.transports()[index];
    reports.push_back({component.name, component.priority,
                       opened == nullptr ? directory.unusable(index)
                                         : opened->Address(/*beyond_loopback=*/false).status(),
                       (directory.allowed() >> index & 1) != 0});
  }
  return reports;
}

absl::StatusOr<void*> AllocateMemory(size_t size, size_t alignment) {
  if (!std::has_single_bit(alignment)) {
    return Error(ErrorClass::kArg,
                 absl::StrCat("AllocateMemory: alignment ", alignment, " is not a power of two"));
  }
  OSC_ASSIGN_OR_RETURN(const auto engine, transport::Engine::Acquire());
  const std::lock_guard lock(AllAllocations().mutex);
  const transport::Guard guard(*engine);
  auto memory = transport::Memory::Allocate(engine->directory(), engine->directory().allowed(),
                                            std::max(size, size_t{1}), alignment);
  if (!memory.ok()) return WithContext("AllocateMemory", memory.status());
  memory->ExposeAsOrigin(engine->directory());
  void* const address = memory->data();
  AllAllocations().by_address.emplace(address, Allocation{engine, *std::move(memory)});
  return address;
}

absl::Status FreeMemory(void* memory) {
  const std::lock_guard lock(AllAllocations().mutex);
  auto node = AllAllocations().by_address.extract(memory);
  if (!node) return Error(ErrorClass::kBase, "FreeMemory: not a pointer from AllocateMemory");
  const transport::Guard guard(*node.mapped().engine);
  node.mapped().memory = {};
  return absl::OkStatus();
}

}  // namespace osc
