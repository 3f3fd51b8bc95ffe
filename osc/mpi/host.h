// The MPI library underneath the drop-in, and how a call is taken over from it.
//
//   int PMPI_Finalize() { return OSC_HOST_CALL(PMPI_Finalize)(); }
//   OSC_ALSO_AS_MPI(Finalize);
#pragma once

#include <mpi.h>

#include <cstdint>
#include <string>
#include <type_traits>

// Some Fortran bindings call MPI_Put and others PMPI_Put, so each call has both names. The alias is
// weak, so that a profiler can still wrap it.
#define OSC_ALSO_AS_MPI(name) \
  extern "C" [[gnu::weak, gnu::alias("PMPI_" #name)]] decltype(PMPI_##name) MPI_##name

// The host's own version of a call that the drop-in replaces.
#define OSC_HOST_CALL(name)                                                                    \
  ([] {                                                                                        \
    static const auto call = reinterpret_cast<decltype(&(name))>(osc::mpi::HostSymbol(#name)); \
    return call;                                                                               \
  }())

namespace osc::mpi {

void* HostSymbol(const char* name);
// What `name` would mean without the drop-in to a plug-in's code at `caller`.
void* SymbolFor(const void* caller, const char* name);

// Ends the process with a message if it has loaded another MPI than the drop-in was built for.
void CheckHost();

void Print(const std::string& message);
[[noreturn]] void Die(const std::string& message);

// Handles are integers in MPICH and pointers elsewhere.
template <typename Handle>
uintptr_t BitsOf(Handle handle) {
  if constexpr (std::is_pointer_v<Handle>) {
    return reinterpret_cast<uintptr_t>(handle);
  } else {
    return static_cast<unsigned>(handle);
  }
}

template <typename Handle>
Handle HandleOf(uintptr_t bits) {
  if constexpr (std::is_pointer_v<Handle>) {
    return reinterpret_cast<Handle>(bits);
  } else {
    return static_cast<Handle>(bits);
  }
}

// Fortran's default INTEGER, which the standard ABI has no name for.
using FortranInteger = int;

// Callbacks take their arguments differently in each.
enum class Language : uint8_t { kC, kFortran };

}  // namespace osc::mpi
