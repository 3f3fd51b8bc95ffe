// Put, get and the accumulate calls. Runs of one predefined type take osc's inline forms.
#include <utility>

#include "osc/mpi/datatypes.h"
#include "osc/mpi/requests.h"
#include "osc/mpi/window.h"

namespace osc::mpi {
namespace {

template <typename Address>
struct Side {
  Address address;
  int64_t count;
  MPI_Datatype type;
};
using From = Side<const void*>;
using Into = Side<void*>;
struct At {
  int rank;
  MPI_Aint displacement;
  int64_t count;
  MPI_Datatype type;
};

constexpr auto kUnknownOp = static_cast<Op>(kOpCount);

[[gnu::always_inline]] inline Op OpOf(MPI_Op op) {
  if (op == MPI_SUM) return Op::kSum;
  if (op == MPI_REPLACE) return Op::kReplace;
  if (op == MPI_NO_OP) return Op::kNoOp;
  if (op == MPI_PROD) return Op::kProduct;
  if (op == MPI_MIN) return Op::kMin;
  if (op == MPI_MAX) return Op::kMax;
  if (op == MPI_LAND) return Op::kLogicalAnd;
  if (op == MPI_LOR) return Op::kLogicalOr;
  if (op == MPI_LXOR) return Op::kLogicalXor;
  if (op == MPI_BAND) return Op::kBitAnd;
  if (op == MPI_BOR) return Op::kBitOr;
  if (op == MPI_BXOR) return Op::kBitXor;
  if (op == MPI_MINLOC) return Op::kMinLoc;
  if (op == MPI_MAXLOC) return Op::kMaxLoc;
  return kUnknownOp;
}

// The size of a transfer whose sides are the same run of plain bytes, or else zero.
[[gnu::always_inline]] inline size_t DenseSize(int64_t count, MPI_Datatype type, const At& at) {
  constexpr uint64_t kSafeToMultiply = uint64_t{1} << 48;
  const auto elements = static_cast<uint64_t>(count);
  if (type != at.type || count != at.count || elements >= kSafeToMultiply) return 0;
  return elements * PredefinedSlot(type).dense_size;
}

// The target's type, which is most often the local side's too.
absl::StatusOr<const Datatype*> TargetType(const At& at, MPI_Datatype handle,
                                           const Datatype* local) {
  if (at.type == handle) return local;
  return FindDatatype(at.type);
}

[[gnu::noinline]] absl::Status PutLayouts(Window& window, const From& from, const At& at,
                                          Request* request) {
  OSC_ASSIGN_OR_RETURN(const Datatype* local, FindDatatype(from.type));
  OSC_ASSIGN_OR_RETURN(const Datatype* remote, TargetType(at, from.type, local));
  return window.core.Put({from.address, from.count, local->data},
                         {RankOf(at.rank), at.displacement, at.count, remote->data}, request);
}

[[gnu::noinline]] absl::Status GetLayouts(Window& window, const Into& into, const At& at,
                                          Request* request) {
  OSC_ASSIGN_OR_RETURN(const Datatype* local, FindDatatype(into.type));
  OSC_ASSIGN_OR_RETURN(const Datatype* remote, TargetType(at, into.type, local));
  return window.core.Get({into.address, into.count, local->data},
                         {RankOf(at.rank), at.displacement, at.count, remote->data}, request);
}

// `into` is null unless the call fetches.
[[gnu::noinline]] absl::Status AccumulateLayouts(Window& window, const From& from, const Into* into,
                                                 const At& at, Op op, Request* request) {
  if (op == kUnknownOp) return Error(ErrorClass::kOp, "accumulates take predefined operators only");
  OSC_ASSIGN_OR_RETURN(const Datatype* remote, FindDatatype(at.type));
  if ((remote->forbidden & Only(op)) != 0) {
    return Error(ErrorClass::kOp, std::string(Name(op)) + " is not available on this datatype");
  }
  const Datatype* local = remote;
  if (op != Op::kNoOp && from.type != at.type) {
    OSC_ASSIGN_OR_RETURN(local, FindDatatype(from.type));
  }
  const Origin origin = {from.address, from.count, local->elements};
  const Target target = {RankOf(at.rank), at.displacement, at.count, remote->elements};
  if (into == nullptr) return window.core.Accumulate(origin, target, op, request);
  OSC_ASSIGN_OR_RETURN(const Datatype* result, FindDatatype(into->type));
  return window.core.GetAccumulate(origin, {into->address, into->count, result->elements}, target,
                                   op, request);
}

[[gnu::always_inline]] inline int Put(MPI_Win win, const From& from, const At& at) {
  return Serve(
      win, Served::kPuts, [&](Window & window) __attribute__((always_inline)) {
        if (const size_t size = DenseSize(from.count, from.type, at); size != 0) [[likely]] {
          return window.core.PutBytes(from.address, size, RankOf(at.rank), at.displacement);
        }
        return PutLayouts(window, From(from), At(at), nullptr);
      });
}

[[gnu::always_inline]] inline int Get(MPI_Win win, const Into& into, const At& at) {
  return Serve(
      win, Served::kGets, [&](Window & window) __attribute__((always_inline)) {
        if (const size_t size = DenseSize(into.count, into.type, at); size != 0) [[likely]] {
          return window.core.GetBytes(into.address, size, RankOf(at.rank), at.displacement);
        }
        return GetLayouts(window, Into(into), At(at), nullptr);
      });
}

[[gnu::always_inline]] inline int Accumulate(MPI_Win win, const From& from, const At& at, Op op) {
  return Serve(
      win, Served::kAccumulates, [&](Window & window) __attribute__((always_inline)) {
        if (from.count == 1 && at.count == 1 && from.type == at.type && op != kUnknownOp) {
          if (const PredefinedType& type = PredefinedSlot(at.type); type.plain) {
            return window.core.AccumulateOne(from.address, type.element, RankOf(at.rank),
                                             at.displacement, op);
          }
        }
        return AccumulateLayouts(window, From(from), nullptr, At(at), op, nullptr);
      });
}

[[gnu::always_inline]] inline int GetAccumulate(MPI_Win win, Served kind, const From& from,
                                                const Into& into, const At& at, Op op) {
  return Serve(
      win, kind, [&](Window & window) __attribute__((always_inline)) {
        if (into.count == 1 && at.count == 1 && into.type == at.type && op != kUnknownOp &&
            (op == Op::kNoOp || (from.count == 1 && from.type == at.type))) {
          if (const PredefinedType& type = PredefinedSlot(at.type); type.plain) {
            return window.core.FetchAndOp(from.address, into.address, type.element, RankOf(at.rank),
                                          at.displacement, op);
          }
        }
        const Into result = into;
        return AccumulateLayouts(window, From(from), &result, At(at), op, nullptr);
      });
}

// `issue` starts the operation on the request that it is given.
template <typename Issue>
int ServeWithRequest(MPI_Win win, Served kind, MPI_Request* request, Issue issue) {
  return Serve(win, kind, [&](Window& window) {
    if (request == nullptr) return Error(ErrorClass::kArg, "there is nowhere to store the request");
    Request started;
    absl::Status status = issue(window, &started);
    *request = status.ok() ? HostRequestFor(std::move(started), win) : MPI_REQUEST_NULL;
    return status;
  });
}

int RequestPut(MPI_Win win, const From& from, const At& at, MPI_Request* request) {
  return ServeWithRequest(win, Served::kPuts, request, [&](Window& window, Request* started) {
    return PutLayouts(window, from, at, started);
  });
}

int RequestGet(MPI_Win win, const Into& into, const At& at, MPI_Request* request) {
  return ServeWithRequest(win, Served::kGets, request, [&](Window& window, Request* started) {
    return GetLayouts(window, into, at, started);
  });
}

int RequestAccumulate(MPI_Win win, const From& from, const Into* into, const At& at, Op op,
                      MPI_Request* request) {
  return ServeWithRequest(win, Served::kAccumulates, request,
                          [&](Window& window, Request* started) {
                            return AccumulateLayouts(window, from, into, at, op, started);
                          });
}

// For the types that are not in the table, such as those of MPI_Type_create_f90_integer.
[[gnu::noinline]] absl::StatusOr<ElementType> SingleElement(MPI_Datatype handle) {
  OSC_ASSIGN_OR_RETURN(const Datatype* type, FindDatatype(handle));
  const std::optional<ElementType> element = type->elements.element();
  if (element && type->elements.size() == SizeOf(*element) &&
      type->elements.extent() == static_cast<int64_t>(SizeOf(*element)) &&
      type->elements.lower_bound() == 0) {
    return *element;
  }
  return Error(ErrorClass::kType, "MPI_Compare_and_swap takes integer, logical and byte types");
}

}  // namespace
}  // namespace osc::mpi

namespace mpi = osc::mpi;

// Each has a form whose counts are ints and, from MPI 4, one where they are MPI_Counts.
// clang-format off
#define OSC_CALLS_WITH_COUNTS(suffix, Count)                                                       \
  int PMPI_Put##suffix(const void* origin, Count count, MPI_Datatype type, int rank, MPI_Aint at,  \
                       Count target_count, MPI_Datatype target_type, MPI_Win win) {                \
    return mpi::Put(win, {origin, count, type}, {rank, at, target_count, target_type});            \
  }                                                                                                \
  int PMPI_Rput##suffix(const void* origin, Count count, MPI_Datatype type, int rank, MPI_Aint at, \
                        Count target_count, MPI_Datatype target_type, MPI_Win win,                 \
                        MPI_Request* request) {                                                    \
    return mpi::RequestPut(win, {origin, count, type}, {rank, at, target_count, target_type},      \
                           request);                                                               \
  }                                                                                                \
  int PMPI_Get##suffix(void* result, Count count, MPI_Datatype type, int rank, MPI_Aint at,        \
                       Count target_count, MPI_Datatype target_type, MPI_Win win) {                \
    return mpi::Get(win, {result, count, type}, {rank, at, target_count, target_type});            \
  }                                                                                                \
  int PMPI_Rget##suffix(void* result, Count count, MPI_Datatype type, int rank, MPI_Aint at,       \
                        Count target_count, MPI_Datatype target_type, MPI_Win win,                 \
                        MPI_Request* request) {                                                    \
    return mpi::RequestGet(win, {result, count, type}, {rank, at, target_count, target_type},      \
                           request);                                                               \
  }                                                                                                \
  int PMPI_Accumulate##suffix(const void* origin, Count count, MPI_Datatype type, int rank,        \
                              MPI_Aint at, Count target_count, MPI_Datatype target_type,           \
                              MPI_Op op, MPI_Win win) {                                            \
    return mpi::Accumulate(win, {origin, count, type}, {rank, at, target_count, target_type},      \
                           mpi::OpOf(op));                                                         \
  }                                                                                                \
  int PMPI_Raccumulate##suffix(const void* origin, Count count, MPI_Datatype type, int rank,       \
                               MPI_Aint at, Count target_count, MPI_Datatype target_type,          \
                               MPI_Op op, MPI_Win win, MPI_Request* request) {                     \
    return mpi::RequestAccumulate(win, {origin, count, type}, nullptr,                             \
                                  {rank, at, target_count, target_type}, mpi::OpOf(op), request);  \
  }                                                                                                \
  int PMPI_Get_accumulate##suffix(const void* origin, Count count, MPI_Datatype type,              \
                                  void* result, Count result_count, MPI_Datatype result_type,      \
                                  int rank, MPI_Aint at, Count target_count,                       \
                                  MPI_Datatype target_type, MPI_Op op, MPI_Win win) {              \
    return mpi::GetAccumulate(win, mpi::Served::kAccumulates, {origin, count, type},               \
                              {result, result_count, result_type},                                 \
                              {rank, at, target_count, target_type}, mpi::OpOf(op));               \
  }                                                                                                \
  int PMPI_Rget_accumulate##suffix(const void* origin, Count count, MPI_Datatype type,             \
                                   void* result, Count result_count, MPI_Datatype result_type,     \
                                   int rank, MPI_Aint at, Count target_count,                      \
                                   MPI_Datatype target_type, MPI_Op op, MPI_Win win,               \
                                   MPI_Request* request) {                                         \
    const mpi::Into into = {result, result_count, result_type};                                    \
    return mpi::RequestAccumulate(win, {origin, count, type}, &into,                               \
                                  {rank, at, target_count, target_type}, mpi::OpOf(op), request);  \
  }                                                                                                \
  OSC_ALSO_AS_MPI(Put##suffix);                                                                    \
  OSC_ALSO_AS_MPI(Rput##suffix);                                                                   \
  OSC_ALSO_AS_MPI(Get##suffix);                                                                    \
  OSC_ALSO_AS_MPI(Rget##suffix);                                                                   \
  OSC_ALSO_AS_MPI(Accumulate##suffix);                                                             \
  OSC_ALSO_AS_MPI(Raccumulate##suffix);                                                            \
  OSC_ALSO_AS_MPI(Get_accumulate##suffix);                                                         \
  OSC_ALSO_AS_MPI(Rget_accumulate##suffix)
// clang-format on

OSC_CALLS_WITH_COUNTS(, int);
#if MPI_VERSION >= 4
OSC_CALLS_WITH_COUNTS(_c, MPI_Count);
#endif

int PMPI_Fetch_and_op(const void* origin, void* result, MPI_Datatype type, int rank, MPI_Aint at,
                      MPI_Op op, MPI_Win win) {
  return mpi::GetAccumulate(win, mpi::Served::kAtomics, {origin, 1, type}, {result, 1, type},
                            {rank, at, 1, type}, mpi::OpOf(op));
}
OSC_ALSO_AS_MPI(Fetch_and_op);

int PMPI_Compare_and_swap(const void* origin, const void* compare, void* result, MPI_Datatype type,
                          int rank, MPI_Aint at, MPI_Win win) {
  return mpi::Serve(win, mpi::Served::kAtomics, [&](mpi::Window& window) -> absl::Status {
    const mpi::PredefinedType& predefined = mpi::PredefinedSlot(type);
    osc::ElementType element = predefined.element;
    if (!predefined.plain) {
      OSC_ASSIGN_OR_RETURN(element, mpi::SingleElement(type));
    }
    return window.core.CompareAndSwap(origin, compare, result, element, mpi::RankOf(rank), at);
  });
}
OSC_ALSO_AS_MPI(Compare_and_swap);
