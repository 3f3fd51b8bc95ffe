// The Fortran calls that the host's bindings serve from its internals. They pass every other one to
// a C call that the drop-in replaces. mpi_f08 passes the same arguments, but may omit `error`.
#include "osc/mpi/attributes.h"
#include "osc/mpi/errors.h"
#include "osc/mpi/host.h"

// The standard ABI's library has no Fortran bindings.
#if defined(OPEN_MPI) || defined(MPICH_VERSION)

namespace {

using osc::mpi::FortranInteger;
using osc::mpi::Language;

void Return(int code, FortranInteger* error) {
  if (error != nullptr) *error = code;
}

}  // namespace

#define OSC_FORTRAN_ALIAS(name, other) [[gnu::weak, gnu::alias(#name)]] decltype(name) other

// The spellings of each compiler and binding, and of their profiling interfaces.
#define OSC_FORTRAN_NAMES(lower, upper)                    \
  OSC_FORTRAN_ALIAS(pmpi_##lower##_, mpi_##lower);         \
  OSC_FORTRAN_ALIAS(pmpi_##lower##_, mpi_##lower##_);      \
  OSC_FORTRAN_ALIAS(pmpi_##lower##_, mpi_##lower##__);     \
  OSC_FORTRAN_ALIAS(pmpi_##lower##_, MPI_##upper);         \
  OSC_FORTRAN_ALIAS(pmpi_##lower##_, pmpi_##lower);        \
  OSC_FORTRAN_ALIAS(pmpi_##lower##_, pmpi_##lower##__);    \
  OSC_FORTRAN_ALIAS(pmpi_##lower##_, PMPI_##upper);        \
  OSC_FORTRAN_ALIAS(pmpi_##lower##_, mpi_##lower##_f08_);  \
  OSC_FORTRAN_ALIAS(pmpi_##lower##_, pmpi_##lower##_f08_); \
  OSC_FORTRAN_ALIAS(pmpi_##lower##_, pmpir_##lower##_f08_)

extern "C" {

void pmpi_win_create_keyval_(void* /*on_copy*/, void* on_delete, FortranInteger* keyval,
                             const MPI_Aint* extra_state, FortranInteger* error) {
  *keyval = CreateKeyval(on_delete, *extra_state, Language::kFortran);
  Return(MPI_SUCCESS, error);
}
OSC_FORTRAN_NAMES(win_create_keyval, WIN_CREATE_KEYVAL);

void pmpi_win_set_attr_(const FortranInteger* win, const FortranInteger* keyval,
                        const MPI_Aint* value, FortranInteger* error) {
  Return(SetAttribute(PMPI_Win_f2c(*win), *keyval, *value, Language::kFortran), error);
}
OSC_FORTRAN_NAMES(win_set_attr, WIN_SET_ATTR);

void pmpi_win_get_attr_(const FortranInteger* win, const FortranInteger* keyval, MPI_Aint* value,
                        FortranInteger* found, FortranInteger* error) {
  Return(GetAttribute(PMPI_Win_f2c(*win), *keyval, value, found, Language::kFortran), error);
}
OSC_FORTRAN_NAMES(win_get_attr, WIN_GET_ATTR);

void pmpi_win_create_errhandler_(MPI_Win_errhandler_function* function, FortranInteger* handler,
                                 FortranInteger* error) {
  MPI_Errhandler made = MPI_ERRHANDLER_NULL;
  Return(osc::mpi::WindowErrorHandler::Create(function, Language::kFortran, &made), error);
  *handler = PMPI_Errhandler_c2f(made);
}
OSC_FORTRAN_NAMES(win_create_errhandler, WIN_CREATE_ERRHANDLER);

}  // extern "C"

#endif
