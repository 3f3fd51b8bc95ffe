// Takes over a call of the host's, without spelling out its parameters.
//
//   template <typename Host> int Barrier(Host host, MPI_Comm comm) { ...; return host(comm); }
//   OSC_FOLLOW(Barrier, /*parameters=*/1, Barrier);
#pragma once

#include <dlfcn.h>
#include <mpi.h>

#include <cstddef>
#include <tuple>

#include "osc/mpi/host.h"

// The host's own version of a call, with no follower in front of it.
#define OSC_UNFOLLOWED(name)                                                               \
  ([] {                                                                                    \
    static const auto call = reinterpret_cast<decltype(&(name))>(dlsym(RTLD_NEXT, #name)); \
    return call;                                                                           \
  }())

#define OSC_FOLLOW(name, arity, Follower)                                                 \
  int PMPI_##name(OSC_EACH_##arity(OSC_PARAMETER, PMPI_##name)) {                         \
    const auto host = OSC_UNFOLLOWED(PMPI_##name);                                        \
    if (!osc::mpi::Following()) return host(OSC_EACH_##arity(OSC_ARGUMENT, PMPI_##name)); \
    return Follower(host, OSC_EACH_##arity(OSC_ARGUMENT, PMPI_##name));                   \
  }                                                                                       \
  OSC_ALSO_AS_MPI(name)

// From MPI 4 on, a call with counts has a second form for large ones.
#if MPI_VERSION >= 4
#define OSC_FOLLOW_COUNTED(name, arity, Follower) \
  OSC_FOLLOW(name, arity, Follower);              \
  OSC_FOLLOW(name##_c, arity, Follower)
#else
#define OSC_FOLLOW_COUNTED OSC_FOLLOW
#endif

#define OSC_PARAMETER(call, index) \
  std::tuple_element_t<index, decltype(osc::mpi::ParametersOf(call))> a##index
#define OSC_ARGUMENT(call, index) a##index
#define OSC_EACH_1(Each, call) Each(call, 0)
#define OSC_EACH_2(Each, call) OSC_EACH_1(Each, call), Each(call, 1)
#define OSC_EACH_3(Each, call) OSC_EACH_2(Each, call), Each(call, 2)
#define OSC_EACH_4(Each, call) OSC_EACH_3(Each, call), Each(call, 3)
#define OSC_EACH_5(Each, call) OSC_EACH_4(Each, call), Each(call, 4)
#define OSC_EACH_6(Each, call) OSC_EACH_5(Each, call), Each(call, 5)
#define OSC_EACH_7(Each, call) OSC_EACH_6(Each, call), Each(call, 6)
#define OSC_EACH_8(Each, call) OSC_EACH_7(Each, call), Each(call, 7)
#define OSC_EACH_9(Each, call) OSC_EACH_8(Each, call), Each(call, 8)
#define OSC_EACH_10(Each, call) OSC_EACH_9(Each, call), Each(call, 9)
#define OSC_EACH_11(Each, call) OSC_EACH_10(Each, call), Each(call, 10)
#define OSC_EACH_12(Each, call) OSC_EACH_11(Each, call), Each(call, 11)

namespace osc::mpi {

template <typename... Parameters>
std::tuple<Parameters...> ParametersOf(int (*call)(Parameters...));

// True from MPI_Init to MPI_Finalize, if the checker is on.
bool Following();

}  // namespace osc::mpi
