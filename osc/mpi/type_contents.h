// How a derived datatype was constructed, as the host reports it.
//
//   const Contents contents(handle);
//   return contents.Construct(layouts_of_its_types);
#pragma once

#include <mpi.h>

#include <cstddef>
#include <cstdint>
#include <span>

#include "absl/container/inlined_vector.h"
#include "absl/status/statusor.h"
#include "osc/layout.h"

namespace osc::mpi {

struct Contents {
  static constexpr size_t kFew = 16;
  using NumberList = absl::InlinedVector<int64_t, kFew>;

  explicit Contents(MPI_Datatype handle);
  Contents(const Contents&) = delete;
  Contents& operator=(const Contents&) = delete;
  ~Contents();

  // Repeats the construction on a layout for each of `types`. The bounds may differ from the
  // host's.
  absl::StatusOr<Layout> Construct(std::span<const Layout> parts) const;

  int combiner;
  // The constructor's integer arguments in order, whatever their C types.
  NumberList numbers;
  absl::InlinedVector<MPI_Datatype, 1> types;
};

}  // namespace osc::mpi
