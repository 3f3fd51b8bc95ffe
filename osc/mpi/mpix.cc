#include "osc/mpi/mpix.h"

#include <algorithm>
#include <compare>
#include <cstring>

#include "osc/mpi/datatypes.h"
#include "osc/mpi/runtime.h"
#include "osc/mpi/window.h"
#include "osc/order.h"

namespace osc::mpi {
namespace {

static_assert(MPIX_WIN_NUM_NOTIFY == kNotificationCounters);

struct At {
  int rank;
  MPI_Aint displacement;
  int count;
  MPI_Datatype type;
};

// `issue` is the plain MPI call, which raises its own errors.
template <typename Issue>
int Notified(const char* call, MPI_Win win, const At& at, int counter, Issue issue) {
  return WithWindow(win, [&](Window& window) {
    const absl::StatusOr<const Datatype*> type = FindDatatype(at.type);
    if (!type.ok()) return window.Report(type.status());
    int code = MPI_SUCCESS;
    const absl::Status status = window.core.Notified(
        call, {RankOf(at.rank), at.displacement, at.count, (*type)->data}, counter, [&] {
          code = issue();
          return code == MPI_SUCCESS ? absl::OkStatus() : absl::CancelledError();
        });
    return code != MPI_SUCCESS ? code : window.Report(status);
  });
}

template <typename Call>
int Synchronize(MPI_Win win, Call call) {
  return Serve(win, Served::kSynchronizations, call);
}

// Stores what `call` returns.
template <typename Value, typename Call>
int Query(MPI_Win win, Value* value, Call call) {
  return Synchronize(win, [&](Window& window) -> absl::Status {
    if (value == nullptr) return Error(ErrorClass::kArg, "there is nowhere to store the answer");
    OSC_ASSIGN_OR_RETURN(const auto answer, call(window.core));
    *value = static_cast<Value>(answer);
    // A program that polls here may have messages that its origins are waiting for.
    MoveHost();
    return absl::OkStatus();
  });
}

uint64_t Unsigned(MPI_Count count) { return static_cast<uint64_t>(std::max<MPI_Count>(count, 0)); }

using Comparer = std::strong_ordering (*)(const void*, const void*);

template <typename T>
std::strong_ordering Compare(const void* left, const void* right) {
  T a;
  T b;
  std::memcpy(&a, left, sizeof a);
  std::memcpy(&b, right, sizeof b);
  return a <=> b;
}

Comparer ComparerFor(ElementType type) {
  switch (type) {
    case ElementType::kInt8:
      return Compare<int8_t>;
    case ElementType::kByte:
    case ElementType::kUint8:
      return Compare<uint8_t>;
    case ElementType::kInt16:
      return Compare<int16_t>;
    case ElementType::kUint16:
      return Compare<uint16_t>;
    case ElementType::kInt32:
      return Compare<int32_t>;
    case ElementType::kUint32:
      return Compare<uint32_t>;
    case ElementType::kInt64:
      return Compare<int64_t>;
    case ElementType::kUint64:
      return Compare<uint64_t>;
    default:
      return nullptr;
  }
}

bool Satisfies(std::strong_ordering order, int comparison) {
  if (std::is_eq(order))
    return comparison == MPIX_CMP_EQ || comparison == MPIX_CMP_LE || comparison == MPIX_CMP_GE;
  if (std::is_lt(order))
    return comparison == MPIX_CMP_NE || comparison == MPIX_CMP_LT || comparison == MPIX_CMP_LE;
  return comparison == MPIX_CMP_NE || comparison == MPIX_CMP_GT || comparison == MPIX_CMP_GE;
}

absl::Status WaitUntil(Window& window, MPI_Aint at, MPI_Datatype handle, int comparison,
                       const void* value) {
  const PredefinedType& type = PredefinedSlot(handle);
  const Comparer compare = type.type != nullptr ? ComparerFor(type.element) : nullptr;
  if (compare == nullptr || type.size != SizeOf(type.element)) {
    return Error(ErrorClass::kType, "MPIX_Win_wait_until takes predefined integer types");
  }
  if (comparison < MPIX_CMP_EQ || comparison > MPIX_CMP_GE || value == nullptr) {
    return Error(ErrorClass::kArg, "MPIX_Win_wait_until needs an MPIX_CMP_ constant and a value");
  }
  return window.core.WaitUntil(
      at, type.size, [&](const void* cell) { return Satisfies(compare(cell, value), comparison); });
}

}  // namespace
}  // namespace osc::mpi

namespace mpi = osc::mpi;
using osc::UntypedWindow;
using osc::mpi::Window;

int MPIX_Put_notify(const void* origin, int count, MPI_Datatype type, int rank, MPI_Aint at,
                    int target_count, MPI_Datatype target_type, int counter, MPI_Win win) {
  return mpi::Notified("PutNotify", win, {rank, at, target_count, target_type}, counter, [&] {
    return PMPI_Put(origin, count, type, rank, at, target_count, target_type, win);
  });
}

int MPIX_Get_notify(void* result, int count, MPI_Datatype type, int rank, MPI_Aint at,
                    int target_count, MPI_Datatype target_type, int counter, MPI_Win win) {
  return mpi::Notified("GetNotify", win, {rank, at, target_count, target_type}, counter, [&] {
    return PMPI_Get(result, count, type, rank, at, target_count, target_type, win);
  });
}

int MPIX_Accumulate_notify(const void* origin, int count, MPI_Datatype type, int rank, MPI_Aint at,
                           int target_count, MPI_Datatype target_type, MPI_Op op, int counter,
                           MPI_Win win) {
  return mpi::Notified(
      "AccumulateNotify", win, {rank, at, target_count, target_type}, counter, [&] {
        return PMPI_Accumulate(origin, count, type, rank, at, target_count, target_type, op, win);
      });
}

int MPIX_Get_accumulate_notify(const void* origin, int count, MPI_Datatype type, void* result,
                               int result_count, MPI_Datatype result_type, int rank, MPI_Aint at,
                               int target_count, MPI_Datatype target_type, MPI_Op op, int counter,
                               MPI_Win win) {
  return mpi::Notified(
      "GetAccumulateNotify", win, {rank, at, target_count, target_type}, counter, [&] {
        return PMPI_Get_accumulate(origin, count, type, result, result_count, result_type, rank, at,
                                   target_count, target_type, op, win);
      });
}

int MPIX_Win_notify(int rank, int counter, MPI_Win win) {
  return mpi::Synchronize(
      win, [=](Window& window) { return window.core.Notify(mpi::RankOf(rank), counter); });
}

int MPIX_Win_get_notify_value(MPI_Win win, int counter, MPI_Count* value) {
  return mpi::Query(win, value, [=](UntypedWindow& core) { return core.ReadCounter(counter); });
}

int MPIX_Win_reset_notify_value(MPI_Win win, int counter, MPI_Count* value) {
  return mpi::Query(win, value, [=](UntypedWindow& core) { return core.ResetCounter(counter); });
}

int MPIX_Win_test_notify(MPI_Win win, int counter, MPI_Count at_least, int* reached) {
  return mpi::Query(win, reached, [=](UntypedWindow& core) {
    return core.TestCounter(counter, mpi::Unsigned(at_least));
  });
}

int MPIX_Win_wait_notify(MPI_Win win, int counter, MPI_Count at_least) {
  return mpi::Synchronize(win, [=](Window& window) {
    return window.core.WaitCounter(counter, mpi::Unsigned(at_least));
  });
}

int MPIX_Win_wait_until(MPI_Win win, MPI_Aint at, MPI_Datatype type, int comparison,
                        const void* value) {
  return mpi::Synchronize(
      win, [=](Window& window) { return mpi::WaitUntil(window, at, type, comparison, value); });
}

int MPIX_Win_flush_thread(int rank, MPI_Win win) {
  return mpi::Synchronize(
      win, [=](Window& window) { return window.core.FlushThread(mpi::RankOf(rank)); });
}

int MPIX_Win_flush_thread_all(MPI_Win win) {
  return mpi::Synchronize(win, [](Window& window) { return window.core.FlushThreadAll(); });
}

int MPIX_Order_export(void* token, int capacity, int* size) {
  if (size == nullptr || (token == nullptr && capacity > 0))
    return mpi::RaiseNullArgument("MPIX_Order_export");
  const std::string bytes = osc::ExportOrder();
  *size = static_cast<int>(bytes.size());
  if (*size > capacity) {
    return mpi::RaiseOnProcess({MPI_ERR_TRUNCATE, "MPIX_Order_export: the token takes " +
                                                      std::to_string(*size) + " bytes"});
  }
  std::copy(bytes.begin(), bytes.end(), static_cast<char*>(token));
  return MPI_SUCCESS;
}

int MPIX_Order_import(const void* token, int size) {
  if (token == nullptr && size > 0) return mpi::RaiseNullArgument("MPIX_Order_import");
  const auto* const bytes = static_cast<const char*>(token);
  const absl::Status status = osc::ImportOrder({bytes, bytes + std::max(size, 0)});
  return status.ok() ? MPI_SUCCESS : mpi::RaiseOnProcess(status);
}
