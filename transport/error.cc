#include "transport/error.h"

#include <array>
#include <cerrno>
#include <system_error>

#include "absl/strings/cord.h"
#include "absl/strings/str_cat.h"

namespace osc {
namespace {

constexpr char kPayloadKey[] = "osc/error_class";

struct ClassInfo {
  const char* name;
  absl::StatusCode code;
};

using enum absl::StatusCode;

// In the order of ErrorClass.
constexpr auto kClasses = std::to_array<ClassInfo>({
    {"MPI_SUCCESS", kOk},
    {"MPI_ERR_ARG", kInvalidArgument},
    {"MPI_ERR_ASSERT", kInvalidArgument},
    {"MPI_ERR_BASE", kInvalidArgument},
    {"MPI_ERR_BUFFER", kInvalidArgument},
    {"MPI_ERR_COUNT", kInvalidArgument},
    {"MPI_ERR_DISP", kInvalidArgument},
    {"MPI_ERR_GROUP", kInvalidArgument},
    {"MPI_ERR_INFO_VALUE", kInvalidArgument},
    {"MPI_ERR_LOCKTYPE", kInvalidArgument},
    {"MPI_ERR_NO_MEM", kResourceExhausted},
    {"MPI_ERR_OP", kInvalidArgument},
    {"MPI_ERR_OTHER", kUnknown},
    {"MPI_ERR_PROC_ABORTED", kUnavailable},
    {"MPI_ERR_RANK", kInvalidArgument},
    {"MPI_ERR_RMA_ATTACH", kFailedPrecondition},
    {"MPI_ERR_RMA_FLAVOR", kFailedPrecondition},
    {"MPI_ERR_RMA_RANGE", kOutOfRange},
    {"MPI_ERR_RMA_SHARED", kFailedPrecondition},
    {"MPI_ERR_RMA_SYNC", kFailedPrecondition},
    {"MPI_ERR_SIZE", kInvalidArgument},
    {"MPI_ERR_TYPE", kInvalidArgument},
    {"MPI_ERR_WIN", kFailedPrecondition},
});
static_assert(kClasses.size() == static_cast<size_t>(ErrorClass::kWin) + 1);

}  // namespace

std::string_view ErrorClassName(ErrorClass error_class) {
  return kClasses.at(static_cast<size_t>(error_class)).name;
}

ErrorClass ErrorClassOf(const absl::Status& status) {
  if (status.ok()) return ErrorClass::kSuccess;
  if (const auto payload = status.GetPayload(kPayloadKey)) {
    for (size_t i = 0; i < kClasses.size(); ++i) {
      if (*payload == kClasses[i].name) return static_cast<ErrorClass>(i);
    }
  }
  return ErrorClass::kOther;
}

absl::Status Error(ErrorClass error_class, const std::string& message) {
  const ClassInfo& info = kClasses.at(static_cast<size_t>(error_class));
  absl::Status status(info.code, message);
  status.SetPayload(kPayloadKey, absl::Cord(info.name));
  return status;
}

absl::Status SystemError(const std::string& what) {
  const int code = errno;
  return Error(code == ENOMEM || code == ENOSPC ? ErrorClass::kNoMem : ErrorClass::kOther,
               absl::StrCat(what, ": ", std::generic_category().message(code)));
}

absl::Status WithContext(const std::string& context, const absl::Status& status) {
  if (status.ok()) return status;
  return Error(ErrorClassOf(status), absl::StrCat(context, ": ", status.message()));
}

}  // namespace osc
