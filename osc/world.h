// The processes of a job, and groups of them.
//
//   OSC_ASSIGN_OR_RETURN(auto world, osc::World::Join());  // under oscrun, mpirun, srun, or alone
//   OSC_ASSIGN_OR_RETURN(auto pair, world.Subgroup(std::array{0, 1}));
//
// Groups are cheap handles. The library runs while any group, window or allocation exists.
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <memory>
#include <span>
#include <string>
#include <type_traits>
#include <vector>

#include "absl/status/statusor.h"
#include "transport/bootstrap/bootstrap.h"
#include "transport/error.h"

namespace osc {

namespace transport {
class Team;
}
namespace internal {
class OpenWindows;
class WindowState;
}  // namespace internal

// Collective calls on a group, making windows among them, go in the same order on all its ranks.
class Group {
 public:
  // Negative if this process is not a member.
  int rank() const;
  int size() const;

  // Local: rank i of the result is `ranks[i]`. Threads that make collective calls at the same time
  // each need a group with a tag of its own.
  absl::StatusOr<Group> Subgroup(std::span<const int> ranks, uint64_t tag = 0) const;

  absl::Status Barrier() const;
  // Every rank's bytes, in rank order. For small data, such as a dynamic window's addresses.
  absl::StatusOr<std::vector<std::string>> AllGatherBytes(const std::string& mine) const;
  template <typename T>
    requires std::is_trivially_copyable_v<T>
  absl::StatusOr<std::vector<T>> AllGather(const T& mine) const {
    OSC_ASSIGN_OR_RETURN(const auto all,
                         AllGatherBytes({reinterpret_cast<const char*>(&mine), sizeof mine}));
    std::vector<T> values;
    for (const std::string& bytes : all) {
      if (bytes.size() != sizeof(T)) return Error(ErrorClass::kType, "AllGather: the types differ");
      T value = mine;
      std::memcpy(&value, bytes.data(), sizeof value);
      values.push_back(value);
    }
    return values;
  }

 protected:
  Group(std::shared_ptr<const transport::Team> team, std::shared_ptr<internal::OpenWindows> windows)
      : team_(std::move(team)), windows_(std::move(windows)) {}

  friend class internal::WindowState;
  std::shared_ptr<const transport::Team> team_;
  // Those made on any group of the same world.
  std::shared_ptr<internal::OpenWindows> windows_;
};

class World : public Group {
 public:
  // Collective: joins the processes that the launcher started.
  static absl::StatusOr<World> Join();
  // Collective: joins those that the caller's all-gather reaches. A process may be in many worlds.
  static absl::StatusOr<World> Join(const Bootstrap& bootstrap);

  // Collective and optional. Reclaims the world's open windows, whose calls then fail with kWin.
  absl::Status Finalize() const;

  // Serves peers for one round, for a caller that waits in some other library. Returns whether
  // there was anything to do. Any thread may call it at any time.
  bool Progress() const;
  // Has application threads that wait in osc call `hook` now and then, to keep some other library
  // moving. Null removes it. The hook may call Progress.
  static void SetIdleHook(void (*hook)());

  // How many messages this process has handed to its transports.
  uint64_t messages_sent() const;

 private:
  using Group::Group;
};

struct TransportReport {
  std::string name;
  int priority;
  // OK if it works on this host, else why not.
  absl::Status usable;
  // Whether OSC_TRANSPORT lets routes take it.
  bool allowed;
};
// The transports in this program, highest priority first. Needs no world.
absl::StatusOr<std::vector<TransportReport>> QueryTransports();

// Memory that ranks on this host can map, so that a window created on it is as fast as an allocated
// one. It is page-aligned at least. Needs no world, and starts no thread.
absl::StatusOr<void*> AllocateMemory(size_t size, size_t alignment = 1);
// Fails with kBase on any other pointer.
absl::Status FreeMemory(void* memory);

}  // namespace osc
