// A pending operation is a generalized request. Not every MPI can poll one, and the progress thread
// may not call the host, so the wait and test calls complete it before they pass it on.
#include "osc/mpi/requests.h"

#include <sched.h>

#include <algorithm>
#include <atomic>
#include <mutex>
#include <span>
#include <utility>
#include <vector>

#include "absl/container/node_hash_map.h"
#include "osc/mpi/runtime.h"
#include "osc/mpi/window.h"

namespace osc::mpi {
namespace {

struct Operation {
  Request request;
  // Null in a spare.
  MPI_Win window;
  // Set once it has failed. It then stays in the table until a call reports that.
  absl::Status error;
};

using Table = absl::node_hash_map<MPI_Request, Operation>;
std::mutex table_mutex;
auto& table = *new Table;
// Places in the table that hold no operation, with their generalized requests, which the host still
// takes for unfinished. Making and completing one costs more than queuing the operation.
constexpr size_t kMaxSpares = 1024;
auto& spares = *new std::vector<Table::value_type*>;
bool keeps_spares = true;
// While it is zero, the calls go straight to the host.
std::atomic<size_t> operations = 0;

bool NonePending() { return operations.load(std::memory_order_relaxed) == 0; }

void CountOperations() {
  operations.store(table.size() - spares.size(), std::memory_order_relaxed);
}

Table::iterator FindInUse(MPI_Request handle) {
  const auto found = table.find(handle);
  return found != table.end() && found->second.window != MPI_WIN_NULL ? found : table.end();
}

// Only the thread that passed `handle` in uses the result.
Table::value_type* Find(MPI_Request handle) {
  const std::lock_guard lock(table_mutex);
  const auto found = FindInUse(handle);
  return found == table.end() ? nullptr : &*found;
}

Table::node_type Remove(MPI_Request handle) {
  const std::lock_guard lock(table_mutex);
  const auto found = FindInUse(handle);
  Table::node_type node = found == table.end() ? Table::node_type() : table.extract(found);
  CountOperations();
  return node;
}

void Add(MPI_Request handle, Operation operation) {
  const std::lock_guard lock(table_mutex);
  table.emplace(handle, std::move(operation));
  CountOperations();
}

bool KeepAsSpare(Table::value_type& place) {
  const std::lock_guard lock(table_mutex);
  if (!keeps_spares || spares.size() == kMaxSpares) return false;
  spares.push_back(&place);
  place.second.window = MPI_WIN_NULL;
  CountOperations();
  return true;
}

// MPI_REQUEST_NULL if there is none.
MPI_Request AddToSpare(Operation& operation) {
  const std::lock_guard lock(table_mutex);
  if (spares.empty()) return MPI_REQUEST_NULL;
  auto& [handle, place] = *spares.back();
  place = std::move(operation);
  spares.pop_back();
  CountOperations();
  return handle;
}

// Set once it is known that the host gives out one constant for every send to MPI_PROC_NULL.
std::atomic<uintptr_t> constant_request = 0;

bool IsConstant(MPI_Request handle) {
  return BitsOf(handle) == constant_request.load(std::memory_order_relaxed) && BitsOf(handle) != 0;
}

[[gnu::noinline]] MPI_Request SendToNobody() {
  const auto send = [] {
    MPI_Request handle = MPI_REQUEST_NULL;
    PMPI_Isend(nullptr, 0, MPI_BYTE, MPI_PROC_NULL, 0, MPI_COMM_SELF, &handle);
    return handle;
  };
  const MPI_Request handle = send();
  // Earlier MPICHs count the references to theirs.
#if defined(OPEN_MPI) || (defined(MPICH_NUMVERSION) && MPICH_NUMVERSION >= 40000000)
  if (static std::atomic_flag probed; !probed.test_and_set()) {
    MPI_Request second = send();
    if (second == handle) constant_request = BitsOf(handle);
    OSC_HOST_CALL(PMPI_Request_free)(&second);
  }
#endif
  return handle;
}

// Waits for the requests that are osc's, and retires those that succeed without the host, which
// gives a null request the status that theirs would have. Returns whether any request is left.
bool RetireOurs(std::span<MPI_Request> handles) {
  bool left = false;
  for (MPI_Request& handle : handles) {
    Table::value_type* const place = NonePending() ? nullptr : Find(handle);
    if (place != nullptr && place->second.error.ok()) {
      const bool succeeded = (place->second.error = place->second.request.Wait()).ok();
      if (succeeded && KeepAsSpare(*place)) {
        handle = MPI_REQUEST_NULL;
      } else if (!succeeded) {
        PMPI_Grequest_complete(handle);
      }
    }
    left = left || handle != MPI_REQUEST_NULL;
  }
  return left;
}

enum class Patience : uint8_t { kTest, kWait };

// The requests of one wait or test call. Failed operations leave the table meanwhile, since the
// host may free their handles and give them to another thread.
class Batch {
 public:
  Batch(const MPI_Request* handles, int count)
      : handles_(handles, handles != nullptr && count > 0 ? static_cast<size_t>(count) : 0) {}
  Batch(const Batch&) = delete;
  Batch& operator=(const Batch&) = delete;
  ~Batch() {
    for (Failed& each : failed_) {
      if (!Retired(each)) Add(handles_[each.index], std::move(each.operation));
    }
  }

  // Completes the host's request of each operation that has ended. Returns whether any has not.
  bool Advance(Patience patience) {
    bool pending = false;
    for (size_t index = 0; index < handles_.size() && !NonePending(); ++index) {
      if (handles_[index] != MPI_REQUEST_NULL && !AdvanceOne(index, patience)) pending = true;
    }
    return pending;
  }

  // For a call that retires one request at most, given the host's result.
  int Report(int code) const {
    for (const Failed& each : failed_) {
      if (Retired(each)) return Raise(each.operation);
    }
    return code;
  }

  // For a call that gives `count` statuses: of the requests at `indices`, or of all if that is
  // null.
  int ReportInStatuses(int code, int count, const int* indices, MPI_Status* statuses) const {
    for (const Failed& each : failed_) {
      if (!Retired(each)) continue;
      const int error = Raise(each.operation);
      for (int i = 0; statuses != MPI_STATUSES_IGNORE && i < count; ++i) {
        if (code == MPI_SUCCESS) statuses[i].MPI_ERROR = MPI_SUCCESS;
        const int index = indices == nullptr ? i : indices[i];
        if (static_cast<size_t>(index) == each.index) statuses[i].MPI_ERROR = error;
      }
      code = MPI_ERR_IN_STATUS;
    }
    return code;
  }

 private:
  struct Failed {
    size_t index;
    Operation operation;
  };

  bool Retired(const Failed& failed) const { return handles_[failed.index] == MPI_REQUEST_NULL; }

  static int Raise(const Operation& operation) {
    const Window* const window = FindWindow(operation.window);
    return window != nullptr ? window->Raise(operation.error) : RaiseOnProcess(operation.error);
  }

  bool AdvanceOne(size_t index, Patience patience) {
    Table::value_type* const place = Find(handles_[index]);
    if (place == nullptr) return true;
    Operation* const operation = &place->second;
    if (operation->error.ok()) {
      if (patience == Patience::kWait) {
        operation->error = operation->request.Wait();
      } else {
        const absl::StatusOr<bool> done = operation->request.Test();
        if (done.ok() && !*done) return false;
        operation->error = done.status();
      }
      PMPI_Grequest_complete(handles_[index]);
    }
    const Table::node_type node = Remove(handles_[index]);
    if (!node.mapped().error.ok()) failed_.push_back({index, std::move(node.mapped())});
    return true;
  }

  const std::span<const MPI_Request> handles_;
  std::vector<Failed> failed_;
};

// Repeats `test`, a call of the host's, until it ends the wait or no operation is pending; the host
// can then do the waiting.
template <typename Test>
bool PollUntil(Batch& batch, Test test) {
  constexpr int kRoundsBeforeYielding = 64;
  for (int round = 0; batch.Advance(Patience::kTest); round += round < kRoundsBeforeYielding) {
    if (test()) return true;
    if (round == kRoundsBeforeYielding) sched_yield();
  }
  return false;
}

}  // namespace

MPI_Request CompleteRequest() {
  const uintptr_t constant = constant_request.load(std::memory_order_relaxed);
  return constant != 0 ? HandleOf<MPI_Request>(constant) : SendToNobody();
}

MPI_Request HostRequestFor(Request request, MPI_Win window) {
  if (!request.pending()) return CompleteRequest();
  Operation operation = {std::move(request), window, absl::OkStatus()};
  if (const MPI_Request spare = AddToSpare(operation); spare != MPI_REQUEST_NULL) return spare;
  const MPI_Request handle = StartGeneralizedRequest();
  Add(handle, std::move(operation));
  return handle;
}

void FreeSpareRequests() {
  const std::lock_guard lock(table_mutex);
  keeps_spares = false;
  for (const Table::value_type* spare : std::exchange(spares, {})) {
    MPI_Request handle = spare->first;
    table.erase(handle);
    PMPI_Grequest_complete(handle);
    OSC_HOST_CALL(PMPI_Request_free)(&handle);
  }
}

}  // namespace osc::mpi

using osc::mpi::Batch;
using osc::mpi::NonePending;
using osc::mpi::Patience;

[[gnu::noinline]] static int WaitForOne(MPI_Request* request, MPI_Status* status) {
  const auto host = OSC_HOST_CALL(PMPI_Wait);
  if (NonePending() || request == nullptr) return host(request, status);
  if (!osc::mpi::RetireOurs({request, 1}) && status == MPI_STATUS_IGNORE) return MPI_SUCCESS;
  Batch batch(request, 1);
  batch.Advance(Patience::kWait);
  return batch.Report(host(request, status));
}

int PMPI_Wait(MPI_Request* request, MPI_Status* status) {
  if (request == nullptr || status != MPI_STATUS_IGNORE || !osc::mpi::IsConstant(*request)) {
    return WaitForOne(request, status);
  }
  *request = MPI_REQUEST_NULL;
  return MPI_SUCCESS;
}
OSC_ALSO_AS_MPI(Wait);

int PMPI_Test(MPI_Request* request, int* done, MPI_Status* status) {
  const auto host = OSC_HOST_CALL(PMPI_Test);
  if (NonePending()) return host(request, done, status);
  Batch batch(request, 1);
  batch.Advance(Patience::kTest);
  return batch.Report(host(request, done, status));
}
OSC_ALSO_AS_MPI(Test);

int PMPI_Waitall(int count, MPI_Request* requests, MPI_Status* statuses) {
  const auto host = OSC_HOST_CALL(PMPI_Waitall);
  if (requests == nullptr || count <= 0) return host(count, requests, statuses);
  const std::span<MPI_Request> all(requests, static_cast<size_t>(count));
  if (statuses == MPI_STATUSES_IGNORE && std::ranges::all_of(all, osc::mpi::IsConstant)) {
    std::ranges::fill(all, MPI_REQUEST_NULL);
    return MPI_SUCCESS;
  }
  if (NonePending()) return host(count, requests, statuses);
  if (!osc::mpi::RetireOurs(all) && statuses == MPI_STATUSES_IGNORE) return MPI_SUCCESS;
  Batch batch(requests, count);
  batch.Advance(Patience::kWait);
  return batch.ReportInStatuses(host(count, requests, statuses), count, nullptr, statuses);
}
OSC_ALSO_AS_MPI(Waitall);

int PMPI_Testall(int count, MPI_Request* requests, int* done, MPI_Status* statuses) {
  const auto host = OSC_HOST_CALL(PMPI_Testall);
  if (NonePending()) return host(count, requests, done, statuses);
  Batch batch(requests, count);
  batch.Advance(Patience::kTest);
  return batch.ReportInStatuses(host(count, requests, done, statuses), count, nullptr, statuses);
}
OSC_ALSO_AS_MPI(Testall);

int PMPI_Waitany(int count, MPI_Request* requests, int* index, MPI_Status* status) {
  const auto host = OSC_HOST_CALL(PMPI_Waitany);
  if (NonePending()) return host(count, requests, index, status);
  Batch batch(requests, count);
  int code = MPI_SUCCESS;
  const bool ended = PollUntil(batch, [&] {
    int done = 0;
    code = OSC_HOST_CALL(PMPI_Testany)(count, requests, index, &done, status);
    return code != MPI_SUCCESS || done != 0;
  });
  return batch.Report(ended ? code : host(count, requests, index, status));
}
OSC_ALSO_AS_MPI(Waitany);

int PMPI_Testany(int count, MPI_Request* requests, int* index, int* done, MPI_Status* status) {
  const auto host = OSC_HOST_CALL(PMPI_Testany);
  if (NonePending()) return host(count, requests, index, done, status);
  Batch batch(requests, count);
  batch.Advance(Patience::kTest);
  return batch.Report(host(count, requests, index, done, status));
}
OSC_ALSO_AS_MPI(Testany);

int PMPI_Waitsome(int count, MPI_Request* requests, int* done, int* indices, MPI_Status* statuses) {
  const auto host = OSC_HOST_CALL(PMPI_Waitsome);
  if (NonePending() || done == nullptr) return host(count, requests, done, indices, statuses);
  Batch batch(requests, count);
  int code = MPI_SUCCESS;
  const bool ended = PollUntil(batch, [&] {
    code = OSC_HOST_CALL(PMPI_Testsome)(count, requests, done, indices, statuses);
    return code != MPI_SUCCESS || *done != 0;
  });
  if (!ended) code = host(count, requests, done, indices, statuses);
  return batch.ReportInStatuses(code, *done, indices, statuses);
}
OSC_ALSO_AS_MPI(Waitsome);

int PMPI_Testsome(int count, MPI_Request* requests, int* done, int* indices, MPI_Status* statuses) {
  const auto host = OSC_HOST_CALL(PMPI_Testsome);
  if (NonePending() || done == nullptr) return host(count, requests, done, indices, statuses);
  Batch batch(requests, count);
  batch.Advance(Patience::kTest);
  const int code = host(count, requests, done, indices, statuses);
  return batch.ReportInStatuses(code, *done, indices, statuses);
}
OSC_ALSO_AS_MPI(Testsome);

int PMPI_Request_get_status(MPI_Request request, int* done, MPI_Status* status) {
  Batch(&request, 1).Advance(Patience::kTest);
  return OSC_HOST_CALL(PMPI_Request_get_status)(request, done, status);
}
OSC_ALSO_AS_MPI(Request_get_status);

#if MPI_VERSION * 10 + MPI_SUBVERSION >= 41
int PMPI_Request_get_status_all(int count, const MPI_Request* requests, int* done,
                                MPI_Status* statuses) {
  Batch(requests, count).Advance(Patience::kTest);
  return OSC_HOST_CALL(PMPI_Request_get_status_all)(count, requests, done, statuses);
}
OSC_ALSO_AS_MPI(Request_get_status_all);

int PMPI_Request_get_status_any(int count, const MPI_Request* requests, int* index, int* done,
                                MPI_Status* status) {
  Batch(requests, count).Advance(Patience::kTest);
  return OSC_HOST_CALL(PMPI_Request_get_status_any)(count, requests, index, done, status);
}
OSC_ALSO_AS_MPI(Request_get_status_any);

int PMPI_Request_get_status_some(int count, const MPI_Request* requests, int* done, int* indices,
                                 MPI_Status* statuses) {
  Batch(requests, count).Advance(Patience::kTest);
  return OSC_HOST_CALL(PMPI_Request_get_status_some)(count, requests, done, indices, statuses);
}
OSC_ALSO_AS_MPI(Request_get_status_some);
#endif

// The operation goes on, and the next flush completes it.
int PMPI_Request_free(MPI_Request* request) {
  if (!NonePending() && request != nullptr) {
    const auto node = osc::mpi::Remove(*request);
    if (node && node.mapped().error.ok()) PMPI_Grequest_complete(*request);
  }
  return OSC_HOST_CALL(PMPI_Request_free)(request);
}
OSC_ALSO_AS_MPI(Request_free);
