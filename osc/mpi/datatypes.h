// MPI's datatypes as layouts.
//
//   OSC_ASSIGN_OR_RETURN(const Datatype* type, FindDatatype(handle));
//   return window.Put({data, count, type->data}, {rank, displacement, count, type->data});
#pragma once

#include <mpi.h>

#include <array>
#include <cstddef>
#include <cstdint>

#include "absl/status/statusor.h"
#include "accumulate/element.h"
#include "osc/layout.h"
#include "osc/mpi/host.h"

namespace osc::mpi {

// A set of operators.
using Operators = uint32_t;
constexpr Operators Only(Op op) { return Operators{1} << static_cast<unsigned>(op); }

struct Datatype {
  // The type map, byte for byte.
  Layout data;
  // For accumulates. It differs from `data` in holding the padding of pairs like MPI_DOUBLE_INT.
  Layout elements;
  // Those that osc's element type allows and MPI's type does not, such as sums of MPI_LOGICAL.
  Operators forbidden = 0;
};

struct alignas(32) PredefinedType {
  uintptr_t handle = 0;
  const Datatype* type = nullptr;
  uint32_t size = 0;
  ElementType element = ElementType::kByte;
  // Whether the type is one element without padding, and osc allows the same operators as MPI.
  bool plain = false;
};

// A hash table without collisions. It never changes once a window exists, so reading takes no lock.
struct PredefinedTypes {
  static constexpr int kBits = 10;

  PredefinedType& SlotOf(uintptr_t handle) { return slots[handle * multiplier >> (64 - kBits)]; }

  std::array<PredefinedType, size_t{1} << kBits> slots = {};
  uint64_t multiplier = 0;
};
[[gnu::visibility("hidden")]] extern PredefinedTypes predefined_types;
void LoadPredefinedTypes();

inline constexpr PredefinedType kNotPredefined;

// An empty slot unless `handle` is predefined.
inline const PredefinedType& PredefinedSlot(MPI_Datatype handle) {
  const PredefinedType& slot = predefined_types.SlotOf(BitsOf(handle));
  return slot.handle == BitsOf(handle) ? slot : kNotPredefined;
}

absl::StatusOr<const Datatype*> FindDerivedDatatype(MPI_Datatype handle);

// Valid until the program frees the type, or this thread has looked up several others.
inline absl::StatusOr<const Datatype*> FindDatatype(MPI_Datatype handle) {
  if (const Datatype* type = PredefinedSlot(handle).type) return type;
  return FindDerivedDatatype(handle);
}

}  // namespace osc::mpi
