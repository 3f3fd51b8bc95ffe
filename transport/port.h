// A window as the transport layer sees it: each rank's memory and control block, and the way to
// them. It moves bytes; epochs and operators belong to the layers above, which install handlers.
//
// What Connect sets up never changes and needs no lock. The other methods require the engine's.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "transport/engine.h"
#include "transport/memory.h"
#include "transport/regions.h"
#include "transport/route.h"
#include "transport/server.h"
#include "transport/team.h"

namespace osc {

enum class Flavor : uint8_t { kAllocate, kCreate, kShared, kDynamic };

}  // namespace osc

namespace osc::transport {

struct PortOptions {
  Flavor flavor = Flavor::kAllocate;
  // For kCreate.
  std::byte* base = nullptr;
  uint64_t size = 0;
  uint64_t disp_unit = 1;
  size_t alignment = 1;
  // For kShared: the ranks' memory follows on without gaps, unless every rank says otherwise.
  bool contiguous = true;
  // Names that narrow the routes; empty leaves it to OSC_TRANSPORT.
  std::string transports;
  // Whether to have the NIC run atomics, if all ranks want that and one NIC reaches them all.
  bool nic_atomics = false;
  // Zeroed bytes that the layers above get on each rank.
  size_t control_size = 0;
};

struct Member {
  uint64_t size = 0;
  uint64_t disp_unit = 1;
  // Its memory, if this process can load and store it.
  std::byte* base = nullptr;
  // Its control block, if its route maps memory.
  std::byte* control = nullptr;
  // Operations go straight to `base`.
  bool mapped = false;
  // Its route can attach regions.
  bool attaches = false;
  // It has a progress thread, so a request never waits for its application.
  bool serves = false;
  uint8_t transport = 0;
  uint64_t port = 0;
  std::unique_ptr<RemoteRegion> control_region;
  std::unique_ptr<RemoteRegion> region;
  // In the NIC's atomic domain, for every rank, until the window ends.
  std::unique_ptr<RemoteRegion> nic_control;
  std::unique_ptr<RemoteRegion> nic_data;
  // These two appear on first use.
  std::unique_ptr<Route> route;
  std::unique_ptr<Server> server;
};

class Port final : private Sink {
 public:
  explicit Port(Team team) : team_(std::move(team)), engine_(*team_.engine()) {}
  Port(const Port&) = delete;
  Port& operator=(const Port&) = delete;
  // Takes the lock. Close must have been called if Connect succeeded.
  ~Port();

  // Collective, and takes the lock. `prepare` runs once members() is known and before any request
  // can arrive, and again if streamed() turns out false. An error from any rank, in `options` too,
  // fails all.
  absl::Status Connect(const absl::StatusOr<PortOptions>& options,
                       absl::FunctionRef<void()> prepare);
  void Install(Kind kind, Handler& handler) { handlers_[static_cast<size_t>(kind)] = &handler; }

  // Ends the window on this rank, and returns its memory for Engine::Dispose.
  [[nodiscard]] Remains Close();
  // Makes all waits on the window end with `why`, on every rank.
  void Fail(const absl::Status& why);
  const absl::Status& status() const { return status_; }
  // OK unless the window has failed or the rank is lost.
  absl::Status Health(int other, bool probe);
  // The first loss of a rank that a call on this window has met. No collective can succeed after
  // it.
  const absl::Status& loss() const { return loss_; }
  // `hook` runs in the child of a fork, under the lock, to close the paths that bypass the port.
  void OnFork(std::function<void()> hook) { fork_hook_ = std::move(hook); }

  // Whether the access lies in the rank's memory. For a dynamic window only that rank can tell,
  // under the lock; others get true.
  bool Covers(int rank, uint64_t offset, const Pattern& pattern) {
    if (flavor_ == Flavor::kDynamic) [[unlikely]] {
      return rank != this->rank() || regions_.Cover(offset, pattern);
    }
    const auto start = static_cast<int64_t>(offset);
    int64_t begin = 0;
    int64_t end = 0;
    return !__builtin_add_overflow(start, pattern.begin, &begin) && begin >= 0 &&
           !__builtin_add_overflow(start, pattern.end, &end) &&
           static_cast<uint64_t>(end) <= member(rank).size;
  }
  absl::Status RangeError(int rank, uint64_t offset, const Pattern& pattern) const;
  // For a dynamic window. The caller may free the memory once it is detached.
  absl::Status AttachMemory(uint64_t address, uint64_t size);
  absl::Status DetachMemory(uint64_t address);

  Route& RouteTo(int rank) {
    const auto& route = member(rank).route;
    return route != nullptr ? *route : OpenRoute(rank);
  }
  // Null if nothing was ever sent to the rank.
  Route* FindRoute(int rank) const { return member(rank).route.get(); }

  // As in Route's tickets.
  enum class Completion : uint8_t { kLocal, kOrdered, kRemote };
  // These report the first error, and leave nothing outstanding that could still end well.
  absl::Status Flush(int rank, Completion completion);
  // Visits only the routes that were used.
  absl::Status FlushAll(Completion completion);
  // The same, but a batch that nothing waits for stays open, for a signal to ride on.
  absl::Status CompleteAll(Completion completion);
  bool touched() const { return !touched_.empty(); }

  // Waits for all that was started on one of the rank's regions, which a failure may drop.
  absl::Status AwaitRegion(int rank, const std::unique_ptr<RemoteRegion>& region);

  // Has the rank's waiters and held-back requests look at shared words again.
  void Wake(int other);
  // `hook` runs after a put that has reached the rank's memory with no message to announce it.
  void OnSilentPut(std::function<void(int rank)> hook) { silent_put_hook_ = std::move(hook); }

  const Team& team() const { return team_; }
  int rank() const { return team_.rank(); }
  int size() const { return team_.size(); }
  Flavor flavor() const { return flavor_; }
  const Member& member(int rank) const { return members_[static_cast<size_t>(rank)]; }
  // The ranks whose control blocks are mapped here, this one too, in order. All of them agree.
  std::span<const int> neighbors() const { return neighbors_; }
  // Whether any rank may send requests to this one, or this one to any.
  bool streamed() const { return streamed_; }
  // Whether lock words and stripes are changed only through the NIC.
  bool nic_domain() const { return nic_domain_; }
  std::byte* local_base() const { return local_base_; }
  // The transports in use, comma-separated.
  std::string RouteNames() const;
  Engine& engine() const { return engine_; }

  // For routes and servers.
  Handler* handler(Kind kind) const { return handlers_[static_cast<size_t>(kind)]; }
  // Returns the error that names the rank.
  absl::Status NoteLoss(int rank, const absl::Status& why);
  void ListAsTouched(Route& route);
  void RetryLater(Server& server);
  void RunErrands(Route& route);
  void NoteSilentPut(int rank) const { silent_put_hook_(rank); }
  // Through the transport of the rank's route.
  Regions::Exposure ExposeAttached(int rank, uint64_t begin, uint64_t size) {
    return regions_.Expose(TransportTo(rank), begin, size);
  }
  absl::StatusOr<std::unique_ptr<RemoteRegion>> Attach(int rank, const std::string& key) {
    return TransportTo(rank).Attach(team_.peer(rank), key);
  }

 private:
  friend class PortSetup;

  // What peers may map.
  struct Storage {
    Memory control;
    Memory data;
    std::vector<std::unique_ptr<LocalRegion>> exposed;
    TransportSet exposed_on = 0;
  };

  bool Admits(const Link& link, uint64_t sender) override;
  void OnRecord(int sender, const Record& record, std::span<const std::byte> body) override;
  std::byte* OnBulk(int sender, const Record& record, std::span<const std::byte> body,
                    size_t size) override;
  void OnBulkDone(int sender, Kind kind) override;
  bool Retry() override;
  void Abort(const absl::Status& why) override;
  void LeaveToParent(const absl::Status& why) override;

  Link& LinkTo(int rank) const { return engine_.LinkTo(team_.peer(rank), member(rank).transport); }
  Transport& TransportTo(int rank) const {
    return *engine_.directory().transports()[member(rank).transport];
  }
  absl::Status CheckDynamic() const;
  Selector SelectorFor(int other) const;
  Route& OpenRoute(int rank);
  Server& ServerFor(int rank);
  void Stop(const absl::Status& why);
  void DropDirectPaths();
  bool AdvanceErrands();
  void TellOfFailure(int other, const absl::Status& why);
  void OnFailure(const Record& record, std::span<const std::byte> body);
  void Bury();
  void AbortOthers(const absl::Status& why);

  const Team team_;
  Engine& engine_;
  uint64_t id_ = 0;
  Flavor flavor_ = Flavor::kAllocate;
  absl::Status status_;
  absl::Status loss_;
  std::function<void()> fork_hook_;
  std::function<void(int)> silent_put_hook_ = [](int /*rank*/) {};
  std::vector<Member> members_;
  std::vector<int> neighbors_;
  bool streamed_ = false;
  bool nic_domain_ = false;
  std::byte* local_base_ = nullptr;
  std::shared_ptr<Storage> storage_;
  Regions regions_;
  std::array<Handler*, kKindCount> handlers_ = {};
  std::vector<Route*> touched_;
  std::vector<Server*> holding_;
  std::vector<Route*> with_errands_;
};

}  // namespace osc::transport
