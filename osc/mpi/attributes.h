// The values cached on a window under keyvals.
//
//   const int code = window.attributes.Set(window.handle, keyval, value, Language::kC);
#pragma once

#include <mpi.h>

#include <list>
#include <memory>
#include <mutex>
#include <optional>

#include "osc/mpi/host.h"

namespace osc::mpi {

struct Keyval;

// Calls return MPI_ERR_KEYVAL or a delete callback's code, and leave raising it to the caller.
class Attributes {
 public:
  struct Predefined {
    void* base = nullptr;
    MPI_Aint size = 0;
    int disp_unit = 1;
    int flavor = 0;
    int model = MPI_WIN_UNIFIED;
  };
  Predefined predefined;

  int Set(MPI_Win window, int keyval, MPI_Aint value, Language language);
  // C gets the address of a value that is an integer, and Fortran gets the integer.
  int Get(int keyval, Language language, std::optional<MPI_Aint>& value);
  int Delete(MPI_Win window, int keyval);
  // Newest first.
  int DeleteAll(MPI_Win window);

 private:
  struct Attribute {
    std::shared_ptr<const Keyval> keyval;
    MPI_Aint value;
    Language language;
  };

  std::optional<MPI_Aint> GetPredefined(int keyval, Language language) const;
  // Callbacks run under it, and may call back in.
  std::recursive_mutex mutex_;
  // C holds addresses of the values.
  std::list<Attribute> attributes_;
};

// MPI's calls of the same meaning, for either language.
int CreateKeyval(void* on_delete, MPI_Aint extra_state, Language language);
int SetAttribute(MPI_Win win, int keyval, MPI_Aint value, Language language);
int GetAttribute(MPI_Win win, int keyval, void* out, int* found, Language language);

}  // namespace osc::mpi
