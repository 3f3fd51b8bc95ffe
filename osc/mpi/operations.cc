// Put, get and the accumulate calls. plain_runs.h has the short way for the simplest.
#include <optional>
#include <string>
#include <utility>

#include "osc/mpi/datatypes.h"
#include "osc/mpi/plain_runs.h"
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

// The target's type, which is most often the local side's too.
absl::StatusOr<const Datatype*> TargetType(const At& at, MPI_Datatype handle,
                                           const Datatype* local) {
  if (at.type == handle) return local;
  return FindDatatype(at.type);
}

[[gnu::always_inline]] inline absl::Status PutLayouts(Window& window, const From& from,
                                                      const At& at, Request* request) {
  OSC_ASSIGN_OR_RETURN(const Datatype* local, FindDatatype(from.type));
  OSC_ASSIGN_OR_RETURN(const Datatype* remote, TargetType(at, from.type, local));
  return window.core.Put({from.address, from.count, local->data},
                         {RankOf(at.rank), at.displacement, at.count, remote->data}, request);
}

[[gnu::always_inline]] inline absl::Status GetLayouts(Window& window, const Into& into,
                                                      const At& at, Request* request) {
  OSC_ASSIGN_OR_RETURN(const Datatype* local, FindDatatype(into.type));
  OSC_ASSIGN_OR_RETURN(const Datatype* remote, TargetType(at, into.type, local));
  return window.core.Get({into.address, into.count, local->data},
                         {RankOf(at.rank), at.displacement, at.count, remote->data}, request);
}

// `into` is null unless the call fetches.
[[gnu::always_inline]] inline absl::Status AccumulateLayouts(Window& window, const From& from,
                                                             const Into* into, const At& at, Op op,
                                                             Request* request) {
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

// Counts and runs `issue`, which takes the window and where to start a request. `request` is empty
// unless the call takes one.
template <typename Issue>
[[gnu::always_inline]] inline int Run(MPI_Win win, Served kind, std::optional<MPI_Request*> request,
                                      Issue issue) {
  return Serve(win, kind, [&](Window& window) {
    if (!request) return issue(window, nullptr);
    if (*request == nullptr)
      return Error(ErrorClass::kArg, "there is nowhere to store the request");
    Request started;
    absl::Status status = issue(window, &started);
    **request = status.ok() ? HostRequestFor(std::move(started), win) : MPI_REQUEST_NULL;
    return status;
  });
}

// These take the arguments of MPI's call as they are, so that it can jump to them. A request-based
// call adds its request.
template <typename Count, typename... MaybeRequest>
[[gnu::noinline]] int PutAny(const void* origin, Count count, MPI_Datatype type, int rank,
                             MPI_Aint at, Count target_count, MPI_Datatype target_type, MPI_Win win,
                             MaybeRequest... request) {
  return Run(win, Served::kPuts, {request...}, [&](Window& window, Request* started) {
    return PutLayouts(window, {origin, count, type}, {rank, at, target_count, target_type},
                      started);
  });
}

template <typename Count, typename... MaybeRequest>
[[gnu::noinline]] int GetAny(void* result, Count count, MPI_Datatype type, int rank, MPI_Aint at,
                             Count target_count, MPI_Datatype target_type, MPI_Win win,
                             MaybeRequest... request) {
  return Run(win, Served::kGets, {request...}, [&](Window& window, Request* started) {
    return GetLayouts(window, {result, count, type}, {rank, at, target_count, target_type},
                      started);
  });
}

template <typename Count, typename... MaybeRequest>
[[gnu::noinline]] int AccumulateAny(const void* origin, Count count, MPI_Datatype type, int rank,
                                    MPI_Aint at, Count target_count, MPI_Datatype target_type,
                                    MPI_Op op, MPI_Win win, MaybeRequest... request) {
  return Run(win, Served::kAccumulates, {request...}, [&](Window& window, Request* started) {
    return AccumulateLayouts(window, {origin, count, type}, nullptr,
                             {rank, at, target_count, target_type}, OpOf(op), started);
  });
}

template <typename Count, typename... MaybeRequest>
[[gnu::noinline]] int GetAccumulateAny(const void* origin, Count count, MPI_Datatype type,
                                       void* result, Count result_count, MPI_Datatype result_type,
                                       int rank, MPI_Aint at, Count target_count,
                                       MPI_Datatype target_type, MPI_Op op, MPI_Win win,
                                       MaybeRequest... request) {
  return Run(win, Served::kAccumulates, {request...}, [&](Window& window, Request* started) {
    const Into into = {result, result_count, result_type};
    return AccumulateLayouts(window, {origin, count, type}, &into,
                             {rank, at, target_count, target_type}, OpOf(op), started);
  });
}

[[gnu::noinline]] int FetchAndOpAny(const void* origin, void* result, MPI_Datatype type, int rank,
                                    MPI_Aint at, MPI_Op op, MPI_Win win) {
  return Serve(win, Served::kAtomics, [&](Window& window) {
    const Into into = {result, 1, type};
    return AccumulateLayouts(window, {origin, 1, type}, &into, {rank, at, 1, type}, OpOf(op),
                             nullptr);
  });
}

// Whether a request-based call can be the plain one, followed by a request that is complete.
[[gnu::always_inline]] inline bool CompletesAtOnce(MPI_Win win, int rank,
                                                   const MPI_Request* request) {
  const Window* const window = FindWindow(win);
  return window != nullptr && request != nullptr && window->core.CompletesAtOnce(rank);
}

[[gnu::always_inline]] inline int WithCompleteRequest(int code, MPI_Request* request) {
  *request = code == MPI_SUCCESS ? CompleteRequest() : MPI_REQUEST_NULL;
  return code;
}

template <typename Count>
[[gnu::always_inline]] inline int Put(const void* origin, Count count, MPI_Datatype type, int rank,
                                      MPI_Aint at, Count target_count, MPI_Datatype target_type,
                                      MPI_Win win) {
  if (Window* window = nullptr; count == target_count && type == target_type) [[likely]] {
    if (const PredefinedType* plain = PlainType(win, count, type, rank, window)) [[likely]] {
      return PutRun(origin, static_cast<size_t>(count) * plain->size, *window, rank, at);
    }
  }
  return PutAny(origin, count, type, rank, at, target_count, target_type, win);
}

template <typename Count>
[[gnu::always_inline]] inline int Get(void* result, Count count, MPI_Datatype type, int rank,
                                      MPI_Aint at, Count target_count, MPI_Datatype target_type,
                                      MPI_Win win) {
  if (Window* window = nullptr; count == target_count && type == target_type) [[likely]] {
    if (const PredefinedType* plain = PlainType(win, count, type, rank, window)) [[likely]] {
      return GetRun(result, static_cast<size_t>(count) * plain->size, *window, rank, at);
    }
  }
  return GetAny(result, count, type, rank, at, target_count, target_type, win);
}

template <typename Count>
[[gnu::always_inline]] inline int Accumulate(const void* origin, Count count, MPI_Datatype type,
                                             int rank, MPI_Aint at, Count target_count,
                                             MPI_Datatype target_type, MPI_Op op, MPI_Win win) {
  if (Window* window = nullptr; count == target_count && type == target_type) [[likely]] {
    const PredefinedType* plain = PlainType(win, count, type, rank, window);
    if (const Op known = OpOf(op); plain != nullptr && known != kUnknownOp) [[likely]] {
      return UpdateRun<false>(origin, nullptr, *window, {plain->element, known, rank}, at, count);
    }
  }
  return AccumulateAny(origin, count, type, rank, at, target_count, target_type, op, win);
}

template <typename Count>
[[gnu::always_inline]] inline int GetAccumulate(const void* origin, Count count, MPI_Datatype type,
                                                void* result, Count result_count,
                                                MPI_Datatype result_type, int rank, MPI_Aint at,
                                                Count target_count, MPI_Datatype target_type,
                                                MPI_Op op, MPI_Win win) {
  if (result_count == target_count && result_type == target_type &&
      (op == MPI_NO_OP || (count == target_count && type == target_type))) [[likely]] {
    Window* window = nullptr;
    const PredefinedType* plain = PlainType(win, target_count, target_type, rank, window);
    if (const Op known = OpOf(op); plain != nullptr && known != kUnknownOp) [[likely]] {
      return UpdateRun<true>(origin, result, *window, {plain->element, known, rank}, at,
                             target_count);
    }
  }
  return GetAccumulateAny(origin, count, type, result, result_count, result_type, rank, at,
                          target_count, target_type, op, win);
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
    return mpi::Put(origin, count, type, rank, at, target_count, target_type, win);                \
  }                                                                                                \
  int PMPI_Rput##suffix(const void* origin, Count count, MPI_Datatype type, int rank, MPI_Aint at, \
                        Count target_count, MPI_Datatype target_type, MPI_Win win,                 \
                        MPI_Request* request) {                                                    \
    if (!mpi::CompletesAtOnce(win, rank, request))                                                 \
      return mpi::PutAny(origin, count, type, rank, at, target_count, target_type, win, request);  \
    return mpi::WithCompleteRequest(                                                               \
        mpi::Put(origin, count, type, rank, at, target_count, target_type, win), request);         \
  }                                                                                                \
  int PMPI_Get##suffix(void* result, Count count, MPI_Datatype type, int rank, MPI_Aint at,        \
                       Count target_count, MPI_Datatype target_type, MPI_Win win) {                \
    return mpi::Get(result, count, type, rank, at, target_count, target_type, win);                \
  }                                                                                                \
  int PMPI_Rget##suffix(void* result, Count count, MPI_Datatype type, int rank, MPI_Aint at,       \
                        Count target_count, MPI_Datatype target_type, MPI_Win win,                 \
                        MPI_Request* request) {                                                    \
    if (!mpi::CompletesAtOnce(win, rank, request))                                                 \
      return mpi::GetAny(result, count, type, rank, at, target_count, target_type, win, request);  \
    return mpi::WithCompleteRequest(                                                               \
        mpi::Get(result, count, type, rank, at, target_count, target_type, win), request);         \
  }                                                                                                \
  int PMPI_Accumulate##suffix(const void* origin, Count count, MPI_Datatype type, int rank,        \
                              MPI_Aint at, Count target_count, MPI_Datatype target_type,           \
                              MPI_Op op, MPI_Win win) {                                            \
    return mpi::Accumulate(origin, count, type, rank, at, target_count, target_type, op, win);     \
  }                                                                                                \
  int PMPI_Raccumulate##suffix(const void* origin, Count count, MPI_Datatype type, int rank,       \
                               MPI_Aint at, Count target_count, MPI_Datatype target_type,          \
                               MPI_Op op, MPI_Win win, MPI_Request* request) {                     \
    if (!mpi::CompletesAtOnce(win, rank, request))                                                 \
      return mpi::AccumulateAny(origin, count, type, rank, at, target_count, target_type, op, win, \
                                request);                                                          \
    return mpi::WithCompleteRequest(                                                               \
        mpi::Accumulate(origin, count, type, rank, at, target_count, target_type, op, win),        \
        request);                                                                                  \
  }                                                                                                \
  int PMPI_Get_accumulate##suffix(const void* origin, Count count, MPI_Datatype type,              \
                                  void* result, Count result_count, MPI_Datatype result_type,      \
                                  int rank, MPI_Aint at, Count target_count,                       \
                                  MPI_Datatype target_type, MPI_Op op, MPI_Win win) {              \
    return mpi::GetAccumulate(origin, count, type, result, result_count, result_type, rank, at,    \
                              target_count, target_type, op, win);                                 \
  }                                                                                                \
  int PMPI_Rget_accumulate##suffix(                                                                \
      const void* origin, Count count, MPI_Datatype type, void* result, Count result_count,        \
      MPI_Datatype result_type, int rank, MPI_Aint at, Count target_count,                         \
      MPI_Datatype target_type, MPI_Op op, MPI_Win win, MPI_Request* request) {                    \
    if (!mpi::CompletesAtOnce(win, rank, request))                                                 \
      return mpi::GetAccumulateAny(origin, count, type, result, result_count, result_type, rank,   \
                                   at, target_count, target_type, op, win, request);               \
    return mpi::WithCompleteRequest(                                                               \
        mpi::GetAccumulate(origin, count, type, result, result_count, result_type, rank, at,       \
                           target_count, target_type, op, win),                                    \
        request);                                                                                  \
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
  mpi::Window* window = nullptr;
  const mpi::PredefinedType* plain = mpi::PlainType(win, 1, type, rank, window);
  if (const osc::Op known = mpi::OpOf(op); plain != nullptr && known != mpi::kUnknownOp)
      [[likely]] {
    return mpi::UpdateRun<true>(origin, result, *window, {plain->element, known, rank}, at, 1);
  }
  return mpi::FetchAndOpAny(origin, result, type, rank, at, op, win);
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
