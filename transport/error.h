// Every status that osc returns carries one of MPI's error classes.
//
//   absl::Status status = window.Flush(target);
//   if (osc::ErrorClassOf(status) == osc::ErrorClass::kProcAborted) ...
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <utility>

#include "absl/status/status.h"
#include "absl/status/statusor.h"

namespace osc {

enum class ErrorClass : uint8_t {
  kSuccess,
  kArg,
  kAssert,
  kBase,
  kBuffer,
  kCount,
  kDisp,
  kGroup,
  kInfoValue,
  kLockType,
  kNoMem,
  kOp,
  kOther,
  kProcAborted,
  kRank,
  kRmaAttach,
  kRmaFlavor,
  kRmaRange,
  kRmaShared,
  kRmaSync,
  kSize,
  kType,
  kWin,
};

// MPI's name for the class, such as "MPI_ERR_RMA_RANGE".
std::string_view ErrorClassName(ErrorClass error_class);

// kSuccess for an OK status, and kOther for one that osc did not make.
ErrorClass ErrorClassOf(const absl::Status& status);

[[gnu::cold]] absl::Status Error(ErrorClass error_class, const std::string& message);

// "`what`: " and the text for the current errno; kNoMem if that is what ran out, else kOther.
[[gnu::cold]] absl::Status SystemError(const std::string& what);

// The same error with "`context`: " before its message. An OK status stays OK.
absl::Status WithContext(const std::string& context, const absl::Status& status);

}  // namespace osc

#define OSC_RETURN_IF_ERROR(expression)                                        \
  do {                                                                         \
    if (absl::Status osc_status = (expression); !osc_status.ok()) [[unlikely]] \
      return osc_status;                                                       \
  } while (false)

#define OSC_ASSIGN_OR_RETURN(variable, expression) \
  OSC_ASSIGN_OR_RETURN_VIA(OSC_JOIN(osc_result_, __LINE__), variable, expression)

#define OSC_ASSIGN_OR_RETURN_VIA(result, variable, expression) \
  auto result = (expression);                                  \
  if (!result.ok()) [[unlikely]]                               \
    return std::move(result).status();                         \
  variable = *std::move(result)

#define OSC_JOIN(a, b) OSC_JOIN_EXPANDED(a, b)
#define OSC_JOIN_EXPANDED(a, b) a##b
