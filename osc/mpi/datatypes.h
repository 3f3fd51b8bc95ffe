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

struct PredefinedType {
  uintptr_t handle = 0;
  const Datatype* type = nullptr;
  // Zero if the type has padding, so that a run of it is not plain bytes.
  uint32_t dense_size = 0;
  ElementType element = ElementType::kByte;
  // Whether the type is exactly one element, on which osc allows the same operators as MPI.
  bool plain = false;
};

// A hash table that never changes once a window exists, so that reading it takes no lock.
inline constexpr int kPredefinedTypeBits = 9;
extern std::array<PredefinedType, size_t{1} << kPredefinedTypeBits> predefined_types;
void LoadPredefinedTypes();

inline size_t HashOf(MPI_Datatype handle, int bits) {
  return BitsOf(handle) * uint64_t{0x9e3779b97f4a7c15} >> (64 - bits);
}

// An empty slot unless `handle` is predefined.
inline PredefinedType& PredefinedSlot(MPI_Datatype handle) {
  const uintptr_t bits = BitsOf(handle);
  size_t index = HashOf(handle, kPredefinedTypeBits);
  while (predefined_types[index].handle != bits && predefined_types[index].handle != 0)
    [[unlikely]] { index = (index + 1) % predefined_types.size(); }
  return predefined_types[index];
}

absl::StatusOr<const Datatype*> FindDerivedDatatype(MPI_Datatype handle);

// Valid until the program frees the type.
inline absl::StatusOr<const Datatype*> FindDatatype(MPI_Datatype handle) {
  if (const Datatype* type = PredefinedSlot(handle).type) return type;
  return FindDerivedDatatype(handle);
}

}  // namespace osc::mpi
