// The host's wait and test calls. The drop-in exports its own, which reach these by FollowerOf.
#include <algorithm>
#include <map>
#include <string_view>
#include <vector>

#include "osc/mpi/check/follow.h"
#include "osc/mpi/check/ledger.h"
#include "osc/mpi/tools.h"

namespace osc::mpi {
namespace {

// The requests of one call, and room for statuses if the program wants none.
class Batch {
 public:
  Batch(const MPI_Request* requests, int count, MPI_Status* given, bool ignored)
      : statuses_(given) {
    for (int i = 0; Following() && requests != nullptr && i < count; ++i) {
      numbers_.push_back(ledger().Find(requests[i]));
    }
    if (std::ranges::count(numbers_, 0) == std::ssize(numbers_)) numbers_.clear();
    if (!ignored || numbers_.empty()) return;
    own_.resize(numbers_.size());
    statuses_ = own_.data();
  }

  MPI_Status* statuses() const { return statuses_; }

  // The call gave `count` statuses: of the requests at `indices`, or of all if that is null.
  int Report(int code, const int* count, const int* indices, bool take = true) const {
    if (code != MPI_SUCCESS || numbers_.empty()) return code;
    for (int i = 0; i < *count; ++i) {
      const int index = indices != nullptr ? indices[i] : i;
      if (index >= 0) ledger().Complete(numbers_[static_cast<size_t>(index)], statuses_[i], take);
    }
    return code;
  }

 private:
  std::vector<uint64_t> numbers_;
  std::vector<MPI_Status> own_;
  MPI_Status* statuses_;
};

constexpr int kOne = 1;

int Wait(MPI_Request* request, MPI_Status* status) {
  const Batch batch(request, 1, status, status == MPI_STATUS_IGNORE);
  return batch.Report(OSC_UNFOLLOWED(PMPI_Wait)(request, batch.statuses()), &kOne, nullptr);
}

int Test(MPI_Request* request, int* done, MPI_Status* status) {
  const Batch batch(request, 1, status, status == MPI_STATUS_IGNORE);
  return batch.Report(OSC_UNFOLLOWED(PMPI_Test)(request, done, batch.statuses()), done, nullptr);
}

int GetStatus(MPI_Request request, int* done, MPI_Status* status) {
  const Batch batch(&request, 1, status, status == MPI_STATUS_IGNORE);
  return batch.Report(OSC_UNFOLLOWED(PMPI_Request_get_status)(request, done, batch.statuses()),
                      done, nullptr, /*take=*/false);
}

int WaitAll(int count, MPI_Request* requests, MPI_Status* statuses) {
  const Batch batch(requests, count, statuses, statuses == MPI_STATUSES_IGNORE);
  return batch.Report(OSC_UNFOLLOWED(PMPI_Waitall)(count, requests, batch.statuses()), &count,
                      nullptr);
}

int TestAll(int count, MPI_Request* requests, int* done, MPI_Status* statuses) {
  const Batch batch(requests, count, statuses, statuses == MPI_STATUSES_IGNORE);
  const int code = OSC_UNFOLLOWED(PMPI_Testall)(count, requests, done, batch.statuses());
  return code == MPI_SUCCESS && *done != 0 ? batch.Report(code, &count, nullptr) : code;
}

int WaitAny(int count, MPI_Request* requests, int* index, MPI_Status* status) {
  const Batch batch(requests, count, status, status == MPI_STATUS_IGNORE);
  return batch.Report(OSC_UNFOLLOWED(PMPI_Waitany)(count, requests, index, batch.statuses()), &kOne,
                      index);
}

int TestAny(int count, MPI_Request* requests, int* index, int* done, MPI_Status* status) {
  const Batch batch(requests, count, status, status == MPI_STATUS_IGNORE);
  return batch.Report(OSC_UNFOLLOWED(PMPI_Testany)(count, requests, index, done, batch.statuses()),
                      done, index);
}

int WaitSome(int count, MPI_Request* requests, int* done, int* indices, MPI_Status* statuses) {
  const Batch batch(requests, count, statuses, statuses == MPI_STATUSES_IGNORE);
  return batch.Report(
      OSC_UNFOLLOWED(PMPI_Waitsome)(count, requests, done, indices, batch.statuses()), done,
      indices);
}

int TestSome(int count, MPI_Request* requests, int* done, int* indices, MPI_Status* statuses) {
  const Batch batch(requests, count, statuses, statuses == MPI_STATUSES_IGNORE);
  return batch.Report(
      OSC_UNFOLLOWED(PMPI_Testsome)(count, requests, done, indices, batch.statuses()), done,
      indices);
}

int Free(MPI_Request* request) {
  if (Following() && request != nullptr) ledger().Free(*request);
  return OSC_UNFOLLOWED(PMPI_Request_free)(request);
}

}  // namespace

void* FollowerOf(const char* name) {
  const std::map<std::string_view, void*> followers = {
      {"PMPI_Wait", reinterpret_cast<void*>(Wait)},
      {"PMPI_Test", reinterpret_cast<void*>(Test)},
      {"PMPI_Request_get_status", reinterpret_cast<void*>(GetStatus)},
      {"PMPI_Waitall", reinterpret_cast<void*>(WaitAll)},
      {"PMPI_Testall", reinterpret_cast<void*>(TestAll)},
      {"PMPI_Waitany", reinterpret_cast<void*>(WaitAny)},
      {"PMPI_Testany", reinterpret_cast<void*>(TestAny)},
      {"PMPI_Waitsome", reinterpret_cast<void*>(WaitSome)},
      {"PMPI_Testsome", reinterpret_cast<void*>(TestSome)},
      {"PMPI_Request_free", reinterpret_cast<void*>(Free)},
  };
  const auto found = followers.find(name);
  return found == followers.end() ? nullptr : found->second;
}

}  // namespace osc::mpi
