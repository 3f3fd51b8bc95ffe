// The host's collectives. Each is followed by one on the clocks, in which they flow as its data
// does.
#include <algorithm>
#include <memory>
#include <tuple>

#include "osc/mpi/check/follow.h"
#include "osc/mpi/check/ledger.h"

namespace {

using osc::mpi::Companion;
using osc::mpi::ledger;

enum Flow : uint8_t { kAmongAll, kFromRoot, kToRoot, kUpwards };

// Null if the communicator reaches beyond the job, to processes with other clocks.
std::unique_ptr<Companion> StartCompanion(Flow flow, MPI_Comm comm, int root) {
  if (std::ranges::contains(*ledger().AddressOf(comm, 0, 0).world_ranks, MPI_UNDEFINED))
    return nullptr;
  auto companion = std::make_unique<Companion>();
  const uint64_t* const mine = companion->mine.data();
  uint64_t* const merged = companion->merged.data();
  const auto count = static_cast<int>(companion->mine.size());
  MPI_Request* const request = &companion->request;
  if (flow == kAmongAll) {
    OSC_UNFOLLOWED(PMPI_Iallreduce)(mine, merged, count, MPI_UINT64_T, MPI_MAX, comm, request);
  } else if (flow == kFromRoot) {
    OSC_UNFOLLOWED(PMPI_Ibcast)(merged, count, MPI_UINT64_T, root, comm, request);
  } else if (flow == kToRoot) {
    OSC_UNFOLLOWED(PMPI_Ireduce)(mine, merged, count, MPI_UINT64_T, MPI_MAX, root, comm, request);
  } else {
    OSC_UNFOLLOWED(PMPI_Iscan)(mine, merged, count, MPI_UINT64_T, MPI_MAX, comm, request);
  }
  return companion;
}

// A root comes just before the communicator.
template <Flow kFlow, size_t kComm>
std::unique_ptr<Companion> StartCompanion(const auto& arguments) {
  int root = 0;
  if constexpr (kFlow == kFromRoot || kFlow == kToRoot) root = std::get<kComm - 1>(arguments);
  return StartCompanion(kFlow, std::get<kComm>(arguments), root);
}

void Finish(const std::unique_ptr<Companion>& companion) {
  if (companion == nullptr) return;
  OSC_UNFOLLOWED(PMPI_Wait)(&companion->request, MPI_STATUS_IGNORE);
  osc::debug::Merge(companion->merged);
}

template <Flow kFlow>
int Blocking(auto host, auto... arguments) {
  const int code = host(arguments...);
  if (code == MPI_SUCCESS)
    Finish(StartCompanion<kFlow, sizeof...(arguments) - 1>(std::tuple(arguments...)));
  return code;
}

template <Flow kFlow>
int Immediate(auto host, auto... given) {
  const int code = host(given...);
  if (code != MPI_SUCCESS) return code;
  const std::tuple arguments(given...);
  if (auto companion = StartCompanion<kFlow, sizeof...(given) - 2>(arguments)) {
    ledger().Track(*std::get<sizeof...(given) - 1>(arguments), std::move(companion));
  }
  return code;
}

int MakeComm(auto host, MPI_Comm parent, auto... rest) {
  const int code = host(parent, rest...);
  if (code == MPI_SUCCESS) Finish(StartCompanion(kAmongAll, parent, 0));
  return code;
}

}  // namespace

#define OSC_COLLECTIVE(name, arity, immediate_name, immediate_arity, flow) \
  OSC_FOLLOW_COUNTED(name, arity, Blocking<flow>);                         \
  OSC_FOLLOW_COUNTED(immediate_name, immediate_arity, Immediate<flow>)

OSC_FOLLOW(Barrier, 1, Blocking<kAmongAll>);
OSC_FOLLOW(Ibarrier, 2, Immediate<kAmongAll>);
OSC_COLLECTIVE(Allgather, 7, Iallgather, 8, kAmongAll);
OSC_COLLECTIVE(Allgatherv, 8, Iallgatherv, 9, kAmongAll);
OSC_COLLECTIVE(Allreduce, 6, Iallreduce, 7, kAmongAll);
OSC_COLLECTIVE(Alltoall, 7, Ialltoall, 8, kAmongAll);
OSC_COLLECTIVE(Alltoallv, 9, Ialltoallv, 10, kAmongAll);
OSC_COLLECTIVE(Alltoallw, 9, Ialltoallw, 10, kAmongAll);
OSC_COLLECTIVE(Reduce_scatter, 6, Ireduce_scatter, 7, kAmongAll);
OSC_COLLECTIVE(Reduce_scatter_block, 6, Ireduce_scatter_block, 7, kAmongAll);
OSC_COLLECTIVE(Neighbor_allgather, 7, Ineighbor_allgather, 8, kAmongAll);
OSC_COLLECTIVE(Neighbor_allgatherv, 8, Ineighbor_allgatherv, 9, kAmongAll);
OSC_COLLECTIVE(Neighbor_alltoall, 7, Ineighbor_alltoall, 8, kAmongAll);
OSC_COLLECTIVE(Neighbor_alltoallv, 9, Ineighbor_alltoallv, 10, kAmongAll);
OSC_COLLECTIVE(Neighbor_alltoallw, 9, Ineighbor_alltoallw, 10, kAmongAll);
OSC_COLLECTIVE(Bcast, 5, Ibcast, 6, kFromRoot);
OSC_COLLECTIVE(Scatter, 8, Iscatter, 9, kFromRoot);
OSC_COLLECTIVE(Scatterv, 9, Iscatterv, 10, kFromRoot);
OSC_COLLECTIVE(Gather, 8, Igather, 9, kToRoot);
OSC_COLLECTIVE(Gatherv, 9, Igatherv, 10, kToRoot);
OSC_COLLECTIVE(Reduce, 7, Ireduce, 8, kToRoot);
OSC_COLLECTIVE(Scan, 6, Iscan, 7, kUpwards);
OSC_COLLECTIVE(Exscan, 6, Iexscan, 7, kUpwards);
OSC_FOLLOW(Comm_dup, 2, MakeComm);
OSC_FOLLOW(Comm_create, 3, MakeComm);
OSC_FOLLOW(Comm_split, 4, MakeComm);
OSC_FOLLOW(Comm_split_type, 5, MakeComm);
