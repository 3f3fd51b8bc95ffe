// Joins jobs started by Open MPI's mpirun or by srun --mpi=pmix.
#include <pmix.h>
#include <unistd.h>

#include <atomic>
#include <cstdlib>

#include "absl/strings/str_cat.h"
#include "transport/bootstrap/launcher.h"
#include "transport/error.h"

namespace osc {
namespace {

absl::Status Check(const char* call, pmix_status_t code) {
  if (code == PMIX_SUCCESS) return absl::OkStatus();
  return Error(ErrorClass::kOther, absl::StrCat(call, ": ", PMIx_Error_string(code)));
}

pmix_proc_t WithRank(pmix_proc_t process, pmix_rank_t rank) {
  process.rank = rank;
  return process;
}

// The launcher counts an exit without PMIx_Finalize as a failure.
absl::StatusOr<pmix_proc_t> ConnectUntilExit() {
  pmix_proc_t self{};
  OSC_RETURN_IF_ERROR(Check("PMIx_Init", PMIx_Init(&self, nullptr, 0)));
  static const pid_t connected_process = getpid();
  std::atexit([] {
    if (getpid() == connected_process) PMIx_Finalize(nullptr, 0);
  });
  return self;
}

absl::StatusOr<pmix_rank_t> JobSize(const pmix_proc_t& self) {
  const pmix_proc_t job = WithRank(self, PMIX_RANK_WILDCARD);
  pmix_value_t* value = nullptr;
  OSC_RETURN_IF_ERROR(Check("PMIx_Get", PMIx_Get(&job, PMIX_JOB_SIZE, nullptr, 0, &value)));
  const pmix_rank_t size = value->data.uint32;
  std::free(value);
  return size;
}

absl::Status Publish(const std::string& key, std::string bytes) {
  // PMIx does not carry an empty value.
  bytes.push_back('\0');
  pmix_value_t value{};
  value.type = PMIX_BYTE_OBJECT;
  value.data.bo = {.bytes = bytes.data(), .size = bytes.size()};
  OSC_RETURN_IF_ERROR(Check("PMIx_Put", PMIx_Put(PMIX_GLOBAL, key.c_str(), &value)));
  return Check("PMIx_Commit", PMIx_Commit());
}

absl::StatusOr<std::string> Fetch(const pmix_proc_t& owner, const std::string& key) {
  pmix_value_t* value = nullptr;
  OSC_RETURN_IF_ERROR(Check("PMIx_Get", PMIx_Get(&owner, key.c_str(), nullptr, 0, &value)));
  absl::StatusOr<std::string> bytes = Check("PMIx_Get", PMIX_ERR_TYPE_MISMATCH);
  if (value->type == PMIX_BYTE_OBJECT && value->data.bo.size > 0) {
    bytes = std::string(value->data.bo.bytes, value->data.bo.size - 1);
  }
  PMIX_VALUE_RELEASE(value);
  return bytes;
}

absl::Status Exchange(const pmix_proc_t& self) {
  const pmix_proc_t job = WithRank(self, PMIX_RANK_WILDCARD);
  const bool collect = true;
  pmix_info_t option{};
  PMIX_INFO_LOAD(&option, PMIX_COLLECT_DATA, &collect, PMIX_BOOL);
  return Check("PMIx_Fence", PMIx_Fence(&job, 1, &option, 1));
}

absl::StatusOr<std::vector<std::string>> Gather(const pmix_proc_t& self, pmix_rank_t size,
                                                const std::string& mine) {
  static std::atomic<int> round;
  const std::string key = absl::StrCat("osc.gather.", round++);
  OSC_RETURN_IF_ERROR(Publish(key, mine));
  OSC_RETURN_IF_ERROR(Exchange(self));
  std::vector<std::string> all(size);
  for (pmix_rank_t rank = 0; rank < size; ++rank) {
    OSC_ASSIGN_OR_RETURN(all[rank], Fetch(WithRank(self, rank), key));
  }
  return all;
}

absl::StatusOr<Bootstrap> JoinPmix() {
  static const auto& self = *new absl::StatusOr<pmix_proc_t>(ConnectUntilExit());
  if (!self.ok()) return WithContext("cannot join the PMIx launcher", self.status());
  OSC_ASSIGN_OR_RETURN(const pmix_rank_t size, JobSize(*self));
  return Bootstrap{
      .rank = static_cast<int>(self->rank),
      .size = static_cast<int>(size),
      .all_gather = [size](const std::string& mine) { return Gather(*self, size, mine); }};
}

const bool kRegistered = RegisterLauncher({.variable = "PMIX_RANK", .join = &JoinPmix});

}  // namespace
}  // namespace osc
