#include "osc/mpi/attributes.h"

#include <algorithm>
#include <cstring>
#include <map>

#include "osc/mpi/window.h"

namespace osc::mpi {

// Windows are never duplicated, so there is no copy callback.
struct Keyval {
  int number;
  void* on_delete;
  MPI_Aint extra_state;
  Language language;
};

namespace {

std::mutex keyvals_mutex;
auto& keyvals = *new std::map<int, std::shared_ptr<const Keyval>>;
// Clear of every MPI's predefined keyvals.
int next_keyval = 0x10000;

MPI_Aint AddressOf(const void* pointer) { return reinterpret_cast<MPI_Aint>(pointer); }
void* PointerAt(MPI_Aint address) { return HandleOf<void*>(static_cast<uintptr_t>(address)); }

bool FreeKeyval(int number) {
  const std::lock_guard lock(keyvals_mutex);
  return keyvals.erase(number) != 0;
}

std::shared_ptr<const Keyval> FindKeyval(int number) {
  const std::lock_guard lock(keyvals_mutex);
  const auto found = keyvals.find(number);
  return found == keyvals.end() ? nullptr : found->second;
}

int CallOnDelete(Keyval keyval, MPI_Win window, MPI_Aint value) {
  if (keyval.on_delete == nullptr) return MPI_SUCCESS;
  if (keyval.language == Language::kC) {
    return reinterpret_cast<MPI_Win_delete_attr_function*>(keyval.on_delete)(
        window, keyval.number, PointerAt(value), PointerAt(keyval.extra_state));
  }
  using Callback = void(FortranInteger*, FortranInteger*, MPI_Aint*, MPI_Aint*, FortranInteger*);
  auto integer = static_cast<FortranInteger>(BitsOf(window));
  FortranInteger code = MPI_SUCCESS;
  reinterpret_cast<Callback*>(keyval.on_delete)(&integer, &keyval.number, &value,
                                                &keyval.extra_state, &code);
  return code;
}

int Report(const Window& window, const char* call, int code) {
  if (code == MPI_SUCCESS) return code;
  return window.Raise(
      {code, std::string(call) + (code == MPI_ERR_KEYVAL ? ": not a keyval that this call can take"
                                                         : ": the delete callback failed")});
}

}  // namespace

int CreateKeyval(void* on_delete, MPI_Aint extra_state, Language language) {
  const std::lock_guard lock(keyvals_mutex);
  const int number = next_keyval++;
  keyvals[number] = std::make_shared<Keyval>(Keyval{number, on_delete, extra_state, language});
  return number;
}

int SetAttribute(MPI_Win win, int keyval, MPI_Aint value, Language language) {
  return WithWindow(win, [&](Window& window) {
    return Report(window, "MPI_Win_set_attr", window.attributes.Set(win, keyval, value, language));
  });
}

int GetAttribute(MPI_Win win, int keyval, void* out, int* found, Language language) {
  return WithWindow(win, [&](Window& window) {
    if (out == nullptr || found == nullptr) return window.RaiseNullArgument("MPI_Win_get_attr");
    std::optional<MPI_Aint> value;
    const int code = window.attributes.Get(keyval, language, value);
    *found = value.has_value() ? 1 : 0;
    if (value) std::memcpy(out, &*value, sizeof *value);
    return Report(window, "MPI_Win_get_attr", code);
  });
}

int Attributes::Set(MPI_Win window, int keyval, MPI_Aint value, Language language) {
  std::shared_ptr<const Keyval> key = FindKeyval(keyval);
  if (key == nullptr) return MPI_ERR_KEYVAL;
  const std::lock_guard lock(mutex_);
  const int code = Delete(window, keyval);
  if (code == MPI_SUCCESS) attributes_.push_back({std::move(key), value, language});
  return code;
}

std::optional<MPI_Aint> Attributes::GetPredefined(int keyval, Language language) const {
#ifdef MPICH_VERSION
  // MPICH's Fortran keyvals are one more than its C ones, which are odd.
  if (language == Language::kFortran && keyval > 0 && keyval % 2 == 0) --keyval;
#endif
  const auto give = [&](const auto& integer) -> MPI_Aint {
    return language == Language::kC ? AddressOf(&integer) : integer;
  };
  if (keyval == MPI_WIN_BASE) return AddressOf(predefined.base);
  if (keyval == MPI_WIN_SIZE) return give(predefined.size);
  if (keyval == MPI_WIN_DISP_UNIT) return give(predefined.disp_unit);
  if (keyval == MPI_WIN_CREATE_FLAVOR) return give(predefined.flavor);
  if (keyval == MPI_WIN_MODEL) return give(predefined.model);
  return std::nullopt;
}

int Attributes::Get(int keyval, Language language, std::optional<MPI_Aint>& value) {
  value = GetPredefined(keyval, language);
  if (value) return MPI_SUCCESS;
  const std::lock_guard lock(mutex_);
  for (const Attribute& attribute : attributes_) {
    if (attribute.keyval->number != keyval) continue;
    const bool by_address = language == Language::kC && attribute.language == Language::kFortran;
    value = by_address ? AddressOf(&attribute.value) : attribute.value;
    return MPI_SUCCESS;
  }
  return FindKeyval(keyval) == nullptr ? MPI_ERR_KEYVAL : MPI_SUCCESS;
}

int Attributes::Delete(MPI_Win window, int keyval) {
  const std::lock_guard lock(mutex_);
  const auto matches = [&](const Attribute& each) { return each.keyval->number == keyval; };
  const auto found = std::find_if(attributes_.begin(), attributes_.end(), matches);
  if (found == attributes_.end()) {
    return FindKeyval(keyval) == nullptr ? MPI_ERR_KEYVAL : MPI_SUCCESS;
  }
  const int code = CallOnDelete(*found->keyval, window, found->value);
  if (code == MPI_SUCCESS) attributes_.remove_if(matches);
  return code;
}

int Attributes::DeleteAll(MPI_Win window) {
  const std::lock_guard lock(mutex_);
  int result = MPI_SUCCESS;
  while (!attributes_.empty()) {
    const Attribute last = std::move(attributes_.back());
    attributes_.pop_back();
    const int code = CallOnDelete(*last.keyval, window, last.value);
    if (result == MPI_SUCCESS) result = code;
  }
  return result;
}

}  // namespace osc::mpi

using osc::mpi::AddressOf;
using osc::mpi::Language;

int PMPI_Win_create_keyval(MPI_Win_copy_attr_function* /*on_copy*/,
                           MPI_Win_delete_attr_function* on_delete, int* keyval,
                           void* extra_state) {
  if (keyval == nullptr) return osc::mpi::RaiseNullArgument("MPI_Win_create_keyval");
  *keyval = CreateKeyval(reinterpret_cast<void*>(on_delete), AddressOf(extra_state), Language::kC);
  return MPI_SUCCESS;
}
OSC_ALSO_AS_MPI(Win_create_keyval);

int PMPI_Win_free_keyval(int* keyval) {
  if (keyval == nullptr) return osc::mpi::RaiseNullArgument("MPI_Win_free_keyval");
  if (!osc::mpi::FreeKeyval(*keyval)) {
    return osc::mpi::RaiseOnProcess({MPI_ERR_KEYVAL, "MPI_Win_free_keyval: not a window's keyval"});
  }
  *keyval = MPI_KEYVAL_INVALID;
  return MPI_SUCCESS;
}
OSC_ALSO_AS_MPI(Win_free_keyval);

int PMPI_Win_set_attr(MPI_Win win, int keyval, void* value) {
  return SetAttribute(win, keyval, AddressOf(value), Language::kC);
}
OSC_ALSO_AS_MPI(Win_set_attr);

int PMPI_Win_get_attr(MPI_Win win, int keyval, void* value, int* found) {
  return GetAttribute(win, keyval, value, found, Language::kC);
}
OSC_ALSO_AS_MPI(Win_get_attr);

int PMPI_Win_delete_attr(MPI_Win win, int keyval) {
  return osc::mpi::WithWindow(win, [&](osc::mpi::Window& window) {
    return osc::mpi::Report(window, "MPI_Win_delete_attr", window.attributes.Delete(win, keyval));
  });
}
OSC_ALSO_AS_MPI(Win_delete_attr);
