#include "osc/mpi/type_contents.h"

#include <algorithm>
#include <string>
#include <vector>

#include "osc/mpi/datatypes.h"
#include "transport/error.h"

namespace osc::mpi {
namespace {

#if MPI_VERSION >= 4
using Length = MPI_Count;
#else
using Length = int;
#endif
struct Envelope {
  Length integers = 0, addresses = 0, counts = 0, types = 0;
  int combiner = MPI_COMBINER_NAMED;
};

Envelope EnvelopeOf(MPI_Datatype handle) {
  Envelope e;
#if MPI_VERSION >= 4
  PMPI_Type_get_envelope_c(handle, &e.integers, &e.addresses, &e.counts, &e.types, &e.combiner);
#else
  PMPI_Type_get_envelope(handle, &e.integers, &e.addresses, &e.types, &e.combiner);
#endif
  return e;
}

bool IsPermanent(int combiner) {
  return combiner == MPI_COMBINER_NAMED || combiner == MPI_COMBINER_F90_INTEGER ||
         combiner == MPI_COMBINER_F90_REAL || combiner == MPI_COMBINER_F90_COMPLEX;
}

using Numbers = std::span<const int64_t>;

// The `index`th of the arrays that follow the length at the front of `numbers`.
Numbers ArrayAt(Numbers numbers, size_t index) {
  const auto length = static_cast<size_t>(numbers[0]);
  return numbers.subspan(1 + index * length, length);
}

// One process's share of one dimension of a distributed array.
absl::StatusOr<Layout> Distribute(int64_t size, int64_t distribution, int64_t block,
                                  int64_t processes, int64_t process, const Layout& inner) {
  if (distribution == MPI_DISTRIBUTE_NONE) return Layout::Contiguous(size, inner);
  if (block == MPI_DISTRIBUTE_DFLT_DARG) {
    block = distribution == MPI_DISTRIBUTE_CYCLIC ? 1 : (size + processes - 1) / processes;
  }
  std::vector<int64_t> lengths;
  std::vector<int64_t> starts;
  for (int64_t start = process * block; start < size; start += processes * block) {
    lengths.push_back(std::min(block, size - start));
    starts.push_back(start);
  }
  OSC_ASSIGN_OR_RETURN(const Layout share, Layout::Indexed(lengths, starts, inner));
  return Layout::Resized(share, 0, size * inner.extent());
}

absl::StatusOr<Layout> DistributedArray(Numbers numbers, Layout layout) {
  const Numbers arrays = numbers.subspan(2);
  const Numbers grid = ArrayAt(arrays, 3);
  // The grid of processes is row-major, whatever the array's order.
  std::vector<int64_t> place(grid.size());
  int64_t rank = numbers[1];
  for (size_t i = grid.size(); i-- > 0; rank /= grid[i]) place[i] = rank % grid[i];
  for (size_t step = 0; step < grid.size(); ++step) {
    const size_t i = numbers.back() == MPI_ORDER_C ? grid.size() - 1 - step : step;
    OSC_ASSIGN_OR_RETURN(layout, Distribute(ArrayAt(arrays, 0)[i], ArrayAt(arrays, 1)[i],
                                            ArrayAt(arrays, 2)[i], grid[i], place[i], layout));
  }
  return layout;
}

}  // namespace

Contents::Contents(MPI_Datatype handle) {
  const Envelope e = EnvelopeOf(handle);
  combiner = e.combiner;
  if (combiner == MPI_COMBINER_NAMED) return;
  absl::InlinedVector<int, kFew> integers(static_cast<size_t>(e.integers));
  absl::InlinedVector<MPI_Aint, 2> addresses(static_cast<size_t>(e.addresses));
  absl::InlinedVector<MPI_Count, 1> counts(static_cast<size_t>(e.counts));
  types.resize(static_cast<size_t>(e.types));
#if MPI_VERSION >= 4
  PMPI_Type_get_contents_c(handle, e.integers, e.addresses, e.counts, e.types, integers.data(),
                           addresses.data(), counts.data(), types.data());
#else
  PMPI_Type_get_contents(handle, e.integers, e.addresses, e.types, integers.data(),
                         addresses.data(), types.data());
#endif
  numbers.assign(integers.begin(), integers.end());
  if (counts.empty() && addresses.empty()) return;
  // In the large-count forms of these two, some integers come before the counts.
  const int before = combiner == MPI_COMBINER_SUBARRAY ? 1
                     : combiner == MPI_COMBINER_DARRAY ? 3
                                                       : 0;
  numbers.insert(numbers.begin() + before, counts.begin(), counts.end());
  numbers.insert(numbers.end(), addresses.begin(), addresses.end());
}

Contents::~Contents() {
  for (MPI_Datatype& type : types) {
    if (PredefinedSlot(type).type != nullptr) continue;
    if (!IsPermanent(EnvelopeOf(type).combiner)) PMPI_Type_free(&type);
  }
}

absl::StatusOr<Layout> Contents::Construct(std::span<const Layout> parts) const {
  const Numbers n = numbers;
  switch (combiner) {
    case MPI_COMBINER_DUP:
    case MPI_COMBINER_RESIZED:
      return parts[0];
    case MPI_COMBINER_CONTIGUOUS:
      return Layout::Contiguous(n[0], parts[0]);
    case MPI_COMBINER_VECTOR:
      return Layout::Strided(n[0], n[1], n[2], parts[0]);
    case MPI_COMBINER_HVECTOR:
      return Layout::StridedBytes(n[0], n[1], n[2], parts[0]);
    case MPI_COMBINER_INDEXED:
      return Layout::Indexed(ArrayAt(n, 0), ArrayAt(n, 1), parts[0]);
    case MPI_COMBINER_HINDEXED:
      return Layout::IndexedBytes(ArrayAt(n, 0), ArrayAt(n, 1), parts[0]);
    case MPI_COMBINER_INDEXED_BLOCK:
      return Layout::IndexedBlock(n[1], n.subspan(2), parts[0]);
    case MPI_COMBINER_HINDEXED_BLOCK:
      return Layout::IndexedBytes(std::vector<int64_t>(n.size() - 2, n[1]), n.subspan(2), parts[0]);
    case MPI_COMBINER_SUBARRAY:
      return Layout::Subarray(
          ArrayAt(n, 0), ArrayAt(n, 1), ArrayAt(n, 2), parts[0],
          n.back() == MPI_ORDER_C ? Layout::Order::kRowMajor : Layout::Order::kColumnMajor);
    case MPI_COMBINER_DARRAY:
      return DistributedArray(n, parts[0]);
    case MPI_COMBINER_STRUCT: {
      std::vector<Layout::Field> fields;
      for (size_t i = 0; i < parts.size(); ++i) {
        const int64_t count = ArrayAt(n, 0)[i];
        if (count == 0 || parts[i].size() == 0) continue;
        fields.push_back({ArrayAt(n, 1)[i], count, parts[i]});
      }
      return Layout::Struct(fields);
    }
    default:
      return Error(ErrorClass::kType, "unknown datatype combiner " + std::to_string(combiner));
  }
}

}  // namespace osc::mpi
