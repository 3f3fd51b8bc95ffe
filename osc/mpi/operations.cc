// Put, get and the accumulate calls. Runs of one predefined type take osc's inline forms.
#include <optional>
#include <string>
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

template <typename Address>
bool IsSameRun(const Side<Address>& side, const At& at) {
  return side.count == at.count && at.count > 0 && side.type == at.type;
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

// Each of these is one operation, which `Issue` starts. The inline forms cannot take a request. The
// copies keep the arguments out of memory on the way to them.
struct Put {
  [[gnu::always_inline]] absl::Status Issue(Window& window, Request* request) const {
    const size_t size = request == nullptr ? DenseSize(from.count, from.type, at) : 0;
    if (size == 0) return PutLayouts(window, From(from), At(at), request);
    return window.core.PutBytes(from.address, size, RankOf(at.rank), at.displacement);
  }

  From from;
  At at;
  Served kind = Served::kPuts;
};

struct Get {
  [[gnu::always_inline]] absl::Status Issue(Window& window, Request* request) const {
    const size_t size = request == nullptr ? DenseSize(into.count, into.type, at) : 0;
    if (size == 0) return GetLayouts(window, Into(into), At(at), request);
    return window.core.GetBytes(into.address, size, RankOf(at.rank), at.displacement);
  }

  Into into;
  At at;
  Served kind = Served::kGets;
};

struct Accumulate {
  [[gnu::always_inline]] absl::Status Issue(Window& window, Request* request) const {
    if (request == nullptr && op != kUnknownOp && IsSameRun(from, at)) {
      if (const PredefinedType& type = PredefinedSlot(at.type); type.plain) {
        if (at.count != 1) {
          return window.core.AccumulateElements(from.address, static_cast<size_t>(at.count),
                                                type.element, RankOf(at.rank), at.displacement, op);
        }
        return window.core.AccumulateOne(from.address, type.element, RankOf(at.rank),
                                         at.displacement, op);
      }
    }
    return AccumulateLayouts(window, From(from), nullptr, At(at), op, request);
  }

  From from;
  At at;
  Op op;
  Served kind = Served::kAccumulates;
};

struct GetAccumulate {
  [[gnu::always_inline]] absl::Status Issue(Window& window, Request* request) const {
    if (request == nullptr && op != kUnknownOp && IsSameRun(into, at) &&
        (op == Op::kNoOp || IsSameRun(from, at))) {
      if (const PredefinedType& type = PredefinedSlot(at.type); type.plain) {
        if (at.count != 1) {
          return window.core.GetAccumulateElements(from.address, into.address,
                                                   static_cast<size_t>(at.count), type.element,
                                                   RankOf(at.rank), at.displacement, op);
        }
        return window.core.FetchAndOp(from.address, into.address, type.element, RankOf(at.rank),
                                      at.displacement, op);
      }
    }
    const Into result = into;
    return AccumulateLayouts(window, From(from), &result, At(at), op, request);
  }

  From from;
  Into into;
  At at;
  Op op;
  Served kind = Served::kAccumulates;
};

template <typename Operation>
[[gnu::always_inline]] inline int Run(MPI_Win win, const Operation& operation) {
  return Serve(
      win, operation.kind, [&](Window & window) __attribute__((always_inline)) {
        return operation.Issue(window, nullptr);
      });
}

template <typename Operation>
int Run(MPI_Win win, const Operation& operation, MPI_Request* request) {
  return Serve(win, operation.kind, [&](Window& window) {
    if (request == nullptr) return Error(ErrorClass::kArg, "there is nowhere to store the request");
    Request started;
    absl::Status status = operation.Issue(
        window, window.core.CompletesAtOnce(operation.at.rank) ? nullptr : &started);
    *request = status.ok() ? HostRequestFor(std::move(started), win) : MPI_REQUEST_NULL;
    return status;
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
#define OSC_CALLS_WITH_COUNTS(suffix, Count)                                                       \
  int PMPI_Put##suffix(const void* origin, Count count, MPI_Datatype type, int rank, MPI_Aint at,  \
                       Count target_count, MPI_Datatype target_type, MPI_Win win) {                \
    return mpi::Run(win, mpi::Put{{origin, count, type}, {rank, at, target_count, target_type}});  \
  }                                                                                                \
  int PMPI_Rput##suffix(const void* origin, Count count, MPI_Datatype type, int rank, MPI_Aint at, \
                        Count target_count, MPI_Datatype target_type, MPI_Win win,                 \
                        MPI_Request* request) {                                                    \
    return mpi::Run(win, mpi::Put{{origin, count, type}, {rank, at, target_count, target_type}},   \
                    request);                                                                      \
  }                                                                                                \
  int PMPI_Get##suffix(void* result, Count count, MPI_Datatype type, int rank, MPI_Aint at,        \
                       Count target_count, MPI_Datatype target_type, MPI_Win win) {                \
    return mpi::Run(win, mpi::Get{{result, count, type}, {rank, at, target_count, target_type}});  \
  }                                                                                                \
  int PMPI_Rget##suffix(void* result, Count count, MPI_Datatype type, int rank, MPI_Aint at,       \
                        Count target_count, MPI_Datatype target_type, MPI_Win win,                 \
                        MPI_Request* request) {                                                    \
    return mpi::Run(win, mpi::Get{{result, count, type}, {rank, at, target_count, target_type}},   \
                    request);                                                                      \
  }                                                                                                \
  int PMPI_Accumulate##suffix(const void* origin, Count count, MPI_Datatype type, int rank,        \
                              MPI_Aint at, Count target_count, MPI_Datatype target_type,           \
                              MPI_Op op, MPI_Win win) {                                            \
    return mpi::Run(                                                                               \
        win, mpi::Accumulate{                                                                      \
                 {origin, count, type}, {rank, at, target_count, target_type}, mpi::OpOf(op)});    \
  }                                                                                                \
  int PMPI_Raccumulate##suffix(const void* origin, Count count, MPI_Datatype type, int rank,       \
                               MPI_Aint at, Count target_count, MPI_Datatype target_type,          \
                               MPI_Op op, MPI_Win win, MPI_Request* request) {                     \
    return mpi::Run(                                                                               \
        win,                                                                                       \
        mpi::Accumulate{                                                                           \
            {origin, count, type}, {rank, at, target_count, target_type}, mpi::OpOf(op)},          \
        request);                                                                                  \
  }                                                                                                \
  int PMPI_Get_accumulate##suffix(const void* origin, Count count, MPI_Datatype type,              \
                                  void* result, Count result_count, MPI_Datatype result_type,      \
                                  int rank, MPI_Aint at, Count target_count,                       \
                                  MPI_Datatype target_type, MPI_Op op, MPI_Win win) {              \
    return mpi::Run(win, mpi::GetAccumulate{{origin, count, type},                                 \
                                            {result, result_count, result_type},                   \
                                            {rank, at, target_count, target_type},                 \
                                            mpi::OpOf(op)});                                       \
  }                                                                                                \
  int PMPI_Rget_accumulate##suffix(                                                                \
      const void* origin, Count count, MPI_Datatype type, void* result, Count result_count,        \
      MPI_Datatype result_type, int rank, MPI_Aint at, Count target_count,                         \
      MPI_Datatype target_type, MPI_Op op, MPI_Win win, MPI_Request* request) {                    \
    return mpi::Run(win,                                                                           \
                    mpi::GetAccumulate{{origin, count, type},                                      \
                                       {result, result_count, result_type},                        \
                                       {rank, at, target_count, target_type},                      \
                                       mpi::OpOf(op)},                                             \
                    request);                                                                      \
  }                                                                                                \
  OSC_ALSO_AS_MPI(Put##suffix);                                                                    \
  OSC_ALSO_AS_MPI(Rput##suffix);                                                                   \
  OSC_ALSO_AS_MPI(Get##suffix);                                                                    \
  OSC_ALSO_AS_MPI(Rget##suffix);                                                                   \
  OSC_ALSO_AS_MPI(Accumulate##suffix);                                                             \
  OSC_ALSO_AS_MPI(Raccumulate##suffix);                                                            \
  OSC_ALSO_AS_MPI(Get_accumulate##suffix);                                                         \
  OSC_ALSO_AS_MPI(Rget_accumulate##suffix)

OSC_CALLS_WITH_COUNTS(, int);
#if MPI_VERSION >= 4
OSC_CALLS_WITH_COUNTS(_c, MPI_Count);
#endif

int PMPI_Fetch_and_op(const void* origin, void* result, MPI_Datatype type, int rank, MPI_Aint at,
                      MPI_Op op, MPI_Win win) {
  return mpi::Run(win, mpi::GetAccumulate{{origin, 1, type},
                                          {result, 1, type},
                                          {rank, at, 1, type},
                                          mpi::OpOf(op),
                                          mpi::Served::kAtomics});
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
