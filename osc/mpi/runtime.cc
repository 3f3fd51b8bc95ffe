#include "osc/mpi/runtime.h"

#include <dlfcn.h>
#include <sched.h>

#include <array>
#include <atomic>
#include <cstdlib>
#include <mutex>
#include <numeric>
#include <string>
#include <utility>
#include <vector>

#include "debug/process.h"
#include "osc/mpi/host.h"
#include "osc/mpi/requests.h"
#include "osc/mpi/statistics.h"
#include "osc/mpi/tools.h"

#if defined(MPICH_NUMVERSION) && MPICH_NUMVERSION >= 50000000
#define OSC_HAS_ASYNC_HOOK 1
#else
#define OSC_HAS_ASYNC_HOOK 0
#endif

namespace osc::mpi {
namespace {

std::atomic<int> open_windows = 0;
std::atomic<bool> finalizing = false;
// Any world serves all of them. This one keeps the library running until MPI_Finalize.
std::atomic<const World*> first_world = nullptr;

// Returns whether requests kept coming.
bool ServeRun(const World& world) {
  constexpr int kRunLength = 32;
  constexpr int kMostIdleRounds = 32;
  for (int served = 0, idle = 0; served < kRunLength; ++idle) {
    if (idle == kMostIdleRounds) return false;
    if (!world.Progress()) continue;
    ++served;
    idle = 0;
  }
  return true;
}

// A round of the host's can take longer than an origin needs to send its next request, so this
// stays for a run of them. Staying in vain delays the caller, so it then seldom tries again.
int ServePeers() {
  constexpr unsigned kMissesPerRetry = 64;
  thread_local constinit unsigned misses = 0;
  if (open_windows.load(std::memory_order_relaxed) == 0) return 0;
  const World& world = *first_world.load();
  if (!world.Progress()) return 0;
  const bool stays = misses < 2 || misses % kMissesPerRetry == 0;
  misses = stays && ServeRun(world) ? 0 : misses + 1;
  return 1;
}

// MPICH never yields, so with more ranks than cores it would hold up those that have work.
[[maybe_unused]] void ServePeersOrYield() {
  constexpr unsigned kRoundsPerYield = 128;
  thread_local constinit unsigned idle_rounds = 0;
  if (open_windows.load(std::memory_order_relaxed) == 0) return;
  idle_rounds = ServePeers() ? 0 : idle_rounds + 1;
  if (idle_rounds % kRoundsPerYield == kRoundsPerYield - 1) sched_yield();
}

// Where the host has no hook and does not use UCX, the progress thread serves.
void HookIntoHost() {
#if OSC_HAS_ASYNC_HOOK
  PMPIX_Async_start(
      [](MPIX_Async_thing /*thing*/) -> int {
        if (finalizing) return MPIX_ASYNC_DONE;
        ServePeersOrYield();
        return MPIX_ASYNC_NOPROGRESS;
      },
      nullptr, MPIX_STREAM_NULL);
#else
  if (void* const add = dlsym(RTLD_DEFAULT, "opal_progress_register")) {
    reinterpret_cast<int (*)(int (*)())>(add)(ServePeers);
  }
#endif
}

void Start(const World& world) {
  first_world = new World(world);
  World::SetIdleHook(MoveHost);
  HookIntoHost();
}

absl::StatusOr<std::vector<std::string>> AllGather(MPI_Comm comm, int ranks,
                                                   const std::string& mine) {
  const auto failed = [] { return Error(ErrorClass::kOther, "the host's all-gather failed"); };
  const int size = static_cast<int>(mine.size());
  std::vector<int> sizes(static_cast<size_t>(ranks));
  if (PMPI_Allgather(&size, 1, MPI_INT, sizes.data(), 1, MPI_INT, comm) != MPI_SUCCESS) {
    return failed();
  }
  std::vector<int> offsets(sizes.size());
  std::exclusive_scan(sizes.begin(), sizes.end(), offsets.begin(), 0);
  std::string joined(static_cast<size_t>(offsets.back()) + static_cast<size_t>(sizes.back()), '\0');
  if (PMPI_Allgatherv(mine.data(), size, MPI_BYTE, joined.data(), sizes.data(), offsets.data(),
                      MPI_BYTE, comm) != MPI_SUCCESS) {
    return failed();
  }
  std::vector<std::string> all(sizes.size());
  for (size_t rank = 0; rank < all.size(); ++rank) {
    all[rank].assign(joined, static_cast<size_t>(offsets[rank]), static_cast<size_t>(sizes[rank]));
  }
  return all;
}

int WorldKeyval() {
  const auto forget = [](MPI_Comm /*comm*/, int /*keyval*/, void* world, void* /*extra*/) -> int {
    delete static_cast<World*>(world);
    return MPI_SUCCESS;
  };
  int keyval = MPI_KEYVAL_INVALID;
  PMPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, forget, &keyval, nullptr);
  return keyval;
}

int FillStatus(void* /*extra*/, MPI_Status* status) {
  status->MPI_SOURCE = MPI_ANY_SOURCE;
  status->MPI_TAG = MPI_ANY_TAG;
  PMPI_Status_set_cancelled(status, 0);
  return PMPI_Status_set_elements(status, MPI_BYTE, 0);
}

int reporting_rank = 0;

void PrintStatistics() {
  constexpr std::array<const char*, kServedKinds> kNames = {
      "windows", "puts", "gets", "accumulates", "atomics", "synchronizations"};
  std::string line = "rank " + std::to_string(reporting_rank) + " served";
  for (size_t kind = 0; kind < kServedKinds; ++kind) {
    line += std::string(" ") + kNames[kind] + "=" + std::to_string(statistics.counts[kind]);
  }
  Print(line);
}

int AfterInit(int code) {
  if (code != MPI_SUCCESS) return code;
  StartTools();
  if (debug::options().stats && !std::exchange(statistics.enabled, true)) {
    PMPI_Comm_rank(MPI_COMM_WORLD, &reporting_rank);
    std::atexit(PrintStatistics);
  }
  return code;
}

}  // namespace

absl::StatusOr<World> WorldOf(MPI_Comm comm) {
  static const int keyval = WorldKeyval();
  World* kept = nullptr;
  int found = 0;
  PMPI_Comm_get_attr(comm, keyval, &kept, &found);
  if (found != 0) return *kept;

  Bootstrap bootstrap;
  PMPI_Comm_rank(comm, &bootstrap.rank);
  PMPI_Comm_size(comm, &bootstrap.size);
  bootstrap.all_gather = [&](const std::string& mine) {
    return AllGather(comm, bootstrap.size, mine);
  };
  OSC_ASSIGN_OR_RETURN(World world, World::Join(bootstrap));
  static std::once_flag started;
  std::call_once(started, Start, world);
  PMPI_Comm_set_attr(comm, keyval, new World(world));
  return world;
}

void CountOpenWindows(int change) { open_windows += change; }

MPI_Request StartGeneralizedRequest() {
  MPI_Request request = MPI_REQUEST_NULL;
  PMPI_Grequest_start(
      FillStatus, [](void* /*extra*/) -> int { return MPI_SUCCESS; },
      [](void* /*extra*/, int /*complete*/) -> int { return MPI_SUCCESS; }, nullptr, &request);
  return request;
}

// Testing an unfinished request polls the network in every MPI. A probe on MPI_COMM_SELF does not.
void MoveHost() {
  MPI_Request request = StartGeneralizedRequest();
  int done = 0;
  OSC_HOST_CALL(PMPI_Test)(&request, &done, MPI_STATUS_IGNORE);
  PMPI_Grequest_complete(request);
  OSC_HOST_CALL(PMPI_Request_free)(&request);
}

}  // namespace osc::mpi

#if !OSC_HAS_ASYNC_HOOK && !defined(OPEN_MPI)
// An MPICH on UCX calls this in every round of every wait, which makes it the hook that it lacks.
extern "C" unsigned ucp_worker_progress(void* worker) {
  if (!osc::mpi::finalizing) osc::mpi::ServePeersOrYield();
  static void* const global = dlsym(RTLD_NEXT, "ucp_worker_progress");
  void* const ucx = global != nullptr
                        ? global
                        : osc::mpi::SymbolFor(__builtin_return_address(0), "ucp_worker_progress");
  return reinterpret_cast<unsigned (*)(void*)>(ucx)(worker);
}
#endif

// The check at load misses an MPI that is loaded later, as Python's is.
int PMPI_Init(int* argc, char*** argv) {
  osc::mpi::CheckHost();
  return osc::mpi::AfterInit(OSC_HOST_CALL(PMPI_Init)(argc, argv));
}
OSC_ALSO_AS_MPI(Init);

int PMPI_Init_thread(int* argc, char*** argv, int required, int* provided) {
  osc::mpi::CheckHost();
  return osc::mpi::AfterInit(OSC_HOST_CALL(PMPI_Init_thread)(argc, argv, required, provided));
}
OSC_ALSO_AS_MPI(Init_thread);

// Callbacks on MPI_COMM_SELF may still use windows, so osc stops after the host. Windows that the
// program never freed keep it running until exit.
int PMPI_Finalize() {
  osc::mpi::finalizing = true;
  osc::mpi::FreeSpareRequests();
  const int code = OSC_HOST_CALL(PMPI_Finalize)();
  osc::World::SetIdleHook(nullptr);
  if (osc::mpi::open_windows == 0) delete osc::mpi::first_world.exchange(nullptr);
  return code;
}
OSC_ALSO_AS_MPI(Finalize);
