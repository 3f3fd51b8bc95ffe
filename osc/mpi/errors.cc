#include "osc/mpi/errors.h"

#include <cstdio>
#include <cstring>
#include <map>
#include <mutex>

#include "transport/error.h"

namespace osc::mpi {
namespace {

int CodeOf(ErrorClass error_class) {
  switch (error_class) {
      // clang-format off
    case ErrorClass::kSuccess: return MPI_SUCCESS;
    case ErrorClass::kArg: return MPI_ERR_ARG;
    case ErrorClass::kAssert: return MPI_ERR_ASSERT;
    case ErrorClass::kBase: return MPI_ERR_BASE;
    case ErrorClass::kBuffer: return MPI_ERR_BUFFER;
    case ErrorClass::kCount: return MPI_ERR_COUNT;
    case ErrorClass::kDisp: return MPI_ERR_DISP;
    case ErrorClass::kGroup: return MPI_ERR_GROUP;
    case ErrorClass::kInfoValue: return MPI_ERR_INFO_VALUE;
    case ErrorClass::kLockType: return MPI_ERR_LOCKTYPE;
    case ErrorClass::kNoMem: return MPI_ERR_NO_MEM;
    case ErrorClass::kOp: return MPI_ERR_OP;
    case ErrorClass::kRank: return MPI_ERR_RANK;
    case ErrorClass::kRmaAttach: return MPI_ERR_RMA_ATTACH;
    case ErrorClass::kRmaFlavor: return MPI_ERR_RMA_FLAVOR;
    case ErrorClass::kRmaRange: return MPI_ERR_RMA_RANGE;
    case ErrorClass::kRmaShared: return MPI_ERR_RMA_SHARED;
    case ErrorClass::kRmaSync: return MPI_ERR_RMA_SYNC;
    case ErrorClass::kSize: return MPI_ERR_SIZE;
    case ErrorClass::kType: return MPI_ERR_TYPE;
    case ErrorClass::kWin: return MPI_ERR_WIN;
#if MPI_VERSION >= 4 || defined(MPI_ERR_PROC_ABORTED)
    case ErrorClass::kProcAborted: return MPI_ERR_PROC_ABORTED;
#endif
    default: return MPI_ERR_OTHER;
      // clang-format on
  }
}

// Codes are plain classes, so MPI_Error_string takes the cause from here.
thread_local Failure last_failure(MPI_SUCCESS, "");

bool IsFatal(MPI_Errhandler handler) {
#ifdef MPI_ERRORS_ABORT
  if (handler == MPI_ERRORS_ABORT) return true;
#endif
  return handler == MPI_ERRORS_ARE_FATAL;
}

bool IsPredefined(MPI_Errhandler handler) {
  return IsFatal(handler) || handler == MPI_ERRORS_RETURN;
}

void PrintFailure(const Failure& failure) {
  char text[MPI_MAX_ERROR_STRING] = "";
  int length = 0;
  OSC_HOST_CALL(PMPI_Error_string)(failure.code, text, &length);
  Print(failure.message + " (" + text + ")");
}

// For a predefined handler, only the references that were lent to the program.
struct Handler {
  MPI_Win_errhandler_function* function = nullptr;
  Language language = Language::kC;
  int references = 0;
};

std::mutex handlers_mutex;
auto& handlers = *new std::map<MPI_Errhandler, Handler>;

// False if no reference to `handler` is counted here.
bool Release(MPI_Errhandler handler) {
  {
    const std::lock_guard lock(handlers_mutex);
    const auto found = handlers.find(handler);
    if (found == handlers.end()) return false;
    if (--found->second.references != 0) return true;
    handlers.erase(found);
  }
  if (!IsPredefined(handler)) OSC_HOST_CALL(PMPI_Errhandler_free)(&handler);
  return true;
}

}  // namespace

Failure::Failure(const absl::Status& status)
    : code(CodeOf(ErrorClassOf(status))), message(status.message()) {}

int RaiseOnComm(MPI_Comm comm, const Failure& failure) {
  last_failure = failure;
  MPI_Errhandler handler = MPI_ERRHANDLER_NULL;
  PMPI_Comm_get_errhandler(comm, &handler);
  if (IsFatal(handler)) PrintFailure(failure);
  OSC_HOST_CALL(PMPI_Errhandler_free)(&handler);
  PMPI_Comm_call_errhandler(comm, failure.code);
  return failure.code;
}

int RaiseOnProcess(const Failure& failure) {
  return RaiseOnComm(MPI_VERSION >= 4 ? MPI_COMM_SELF : MPI_COMM_WORLD, failure);
}

int RaiseNullArgument(const char* call) {
  return RaiseOnProcess({MPI_ERR_ARG, std::string(call) + ": an argument is null"});
}

int WindowErrorHandler::Create(MPI_Win_errhandler_function* function, Language language,
                               MPI_Errhandler* handler) {
  const int code = OSC_HOST_CALL(PMPI_Win_create_errhandler)(function, handler);
  if (code != MPI_SUCCESS) return code;
  const std::lock_guard lock(handlers_mutex);
  handlers[*handler] = {function, language, 1};
  return MPI_SUCCESS;
}

bool WindowErrorHandler::Set(MPI_Errhandler handler) {
  {
    const std::lock_guard lock(handlers_mutex);
    if (!IsPredefined(handler)) {
      const auto found = handlers.find(handler);
      if (found == handlers.end()) return false;
      ++found->second.references;
    }
    std::swap(handler, handler_);
  }
  if (!IsPredefined(handler)) Release(handler);
  return true;
}

MPI_Errhandler WindowErrorHandler::Lend() const {
  const std::lock_guard lock(handlers_mutex);
  ++handlers[handler_].references;
  return handler_;
}

int WindowErrorHandler::Raise(MPI_Win window, const Failure& failure) const {
  last_failure = failure;
  std::unique_lock lock(handlers_mutex);
  const bool fatal = IsFatal(handler_);
  const Handler handler = IsPredefined(handler_) ? Handler() : handlers[handler_];
  lock.unlock();
  int code = failure.code;
  if (fatal) {
    PrintFailure(failure);
    PMPI_Abort(MPI_COMM_WORLD, code);
  } else if (handler.language == Language::kFortran) {
    auto integer = static_cast<FortranInteger>(BitsOf(window));
    reinterpret_cast<void (*)(FortranInteger*, FortranInteger*)>(
        reinterpret_cast<void*>(handler.function))(&integer, &code);
  } else if (handler.function != nullptr) {
    handler.function(&window, &code);
  }
  return failure.code;
}

}  // namespace osc::mpi

int PMPI_Win_create_errhandler(MPI_Win_errhandler_function* function, MPI_Errhandler* handler) {
  return osc::mpi::WindowErrorHandler::Create(function, osc::mpi::Language::kC, handler);
}
OSC_ALSO_AS_MPI(Win_create_errhandler);

int PMPI_Errhandler_free(MPI_Errhandler* handler) {
  if (handler == nullptr || !osc::mpi::Release(*handler)) {
    return OSC_HOST_CALL(PMPI_Errhandler_free)(handler);
  }
  *handler = MPI_ERRHANDLER_NULL;
  return MPI_SUCCESS;
}
OSC_ALSO_AS_MPI(Errhandler_free);

int PMPI_Error_string(int code, char* text, int* length) {
  const int result = OSC_HOST_CALL(PMPI_Error_string)(code, text, length);
  const osc::mpi::Failure& last = osc::mpi::last_failure;
  if (result != MPI_SUCCESS || code == MPI_SUCCESS || code != last.code) return result;
  const size_t used = std::strlen(text);
  std::snprintf(text + used, MPI_MAX_ERROR_STRING - used, " (last from osc: %s)",
                last.message.c_str());
  *length = static_cast<int>(std::strlen(text));
  return result;
}
OSC_ALSO_AS_MPI(Error_string);
