// MPI's error codes and error handlers.
//
//   if (!status.ok()) return RaiseOnComm(comm, status);
#pragma once

#include <mpi.h>

#include <string>
#include <utility>

#include "absl/status/status.h"
#include "osc/mpi/host.h"

namespace osc::mpi {

struct Failure {
  Failure(int error_code, std::string text) : code(error_code), message(std::move(text)) {}
  Failure(const absl::Status& status);

  int code;
  std::string message;
};

// These call an error handler, and return the code if it returns.
[[gnu::cold]] int RaiseOnComm(MPI_Comm comm, const Failure& failure);
// For a call that has no valid window or communicator.
[[gnu::cold]] int RaiseOnProcess(const Failure& failure);
[[gnu::cold]] int RaiseNullArgument(const char* call);

// A window's error handler. Its handles are the host's, so that the host can convert them, but the
// host does not know which windows use them: references are counted here.
class WindowErrorHandler {
 public:
  WindowErrorHandler() = default;
  WindowErrorHandler(const WindowErrorHandler&) = delete;
  WindowErrorHandler& operator=(const WindowErrorHandler&) = delete;
  ~WindowErrorHandler() { Set(MPI_ERRORS_RETURN); }

  static int Create(MPI_Win_errhandler_function* function, Language language,
                    MPI_Errhandler* handler);

  // False unless `handler` is one for windows.
  bool Set(MPI_Errhandler handler);
  // A reference that the program may free.
  MPI_Errhandler Lend() const;
  [[gnu::cold]] int Raise(MPI_Win window, const Failure& failure) const;

 private:
  MPI_Errhandler handler_ = MPI_ERRORS_ARE_FATAL;
};

}  // namespace osc::mpi
