// Making, describing and freeing windows and their memory.
#include "osc/mpi/window.h"

#include <cstring>
#include <memory>

#include "osc/mpi/datatypes.h"
#include "osc/mpi/runtime.h"

namespace osc::mpi {

constinit std::array<std::atomic<Window*>, kMaxWindows> windows = {};

int Window::RaiseStatus(const absl::Status& status) const { return Raise(status); }

int Window::RaiseNullArgument(const char* call) const {
  return Raise({MPI_ERR_ARG, std::string(call) + ": an argument is null"});
}

int RaiseBadWindow() { return RaiseOnProcess({MPI_ERR_WIN, "the handle is not an open window"}); }

namespace {

// Gives the window a handle. The search goes on from the last one, so a stale handle stays invalid
// for as long as it can.
bool Register(Window& window) {
  static std::atomic<size_t> next = 0;
  for (size_t tries = 0; tries < kMaxWindows; ++tries) {
    const size_t index = next++ % kMaxWindows;
    window.handle = HandleOf<MPI_Win>(kFirstWindowHandle + index);
    if (Window* none = nullptr; windows[index].compare_exchange_strong(none, &window)) return true;
  }
  return false;
}

Hints HintsOf(MPI_Info info) {
  Hints hints;
  int keys = 0;
  // Old programs, NetPIPE among them, pass a null pointer for no info.
  if (info != MPI_INFO_NULL && BitsOf(info) != 0) PMPI_Info_get_nkeys(info, &keys);
  for (int i = 0; i < keys; ++i) {
    char key[MPI_MAX_INFO_KEY + 1] = "";
    char value[MPI_MAX_INFO_VAL + 1] = "";
    int found = 0;
    PMPI_Info_get_nthkey(info, i, key);
    PMPI_Info_get(info, key, MPI_MAX_INFO_VAL, value, &found);
    if (found != 0) hints[key] = value;
  }
  return hints;
}

int FlavorCode(Flavor flavor) {
  switch (flavor) {
    case Flavor::kAllocate:
      return MPI_WIN_FLAVOR_ALLOCATE;
    case Flavor::kCreate:
      return MPI_WIN_FLAVOR_CREATE;
    case Flavor::kShared:
      return MPI_WIN_FLAVOR_SHARED;
    default:
      return MPI_WIN_FLAVOR_DYNAMIC;
  }
}

struct Recipe {
  Flavor flavor;
  // The memory of a created window, or where to store the address of an allocated one.
  void* base = nullptr;
  int64_t size = 0;
  int64_t disp_unit = 1;

  bool allocates() const { return flavor == Flavor::kAllocate || flavor == Flavor::kShared; }
};

absl::StatusOr<UntypedWindow> MakeCore(const Recipe& recipe, MPI_Info info, MPI_Comm comm) {
  OSC_ASSIGN_OR_RETURN(const World world, WorldOf(comm));
  const Hints hints = HintsOf(info);
  switch (recipe.flavor) {
    case Flavor::kAllocate:
      return UntypedWindow::Allocate(world, recipe.size, recipe.disp_unit, hints);
    case Flavor::kCreate:
      return UntypedWindow::Create(world, recipe.base, recipe.size, recipe.disp_unit, hints);
    case Flavor::kShared:
      return UntypedWindow::AllocateShared(world, recipe.size, recipe.disp_unit, hints);
    default:
      return UntypedWindow::CreateDynamic(world, hints);
  }
}

int MakeWindow(const Recipe& recipe, MPI_Info info, MPI_Comm comm, MPI_Win* win) {
  if (comm == MPI_COMM_NULL) {
    return RaiseOnProcess({MPI_ERR_COMM, "a window cannot be made on MPI_COMM_NULL"});
  }
  int is_inter = 0;
  if (const int code = PMPI_Comm_test_inter(comm, &is_inter); code != MPI_SUCCESS) return code;
  if (is_inter != 0)
    return RaiseOnComm(comm, {MPI_ERR_COMM, "a window needs an intracommunicator"});
  if (win == nullptr || (recipe.allocates() && recipe.base == nullptr)) {
    return RaiseOnComm(comm, {MPI_ERR_ARG, "there is nowhere to store the window or its base"});
  }
  *win = MPI_WIN_NULL;
  LoadPredefinedTypes();
  absl::StatusOr<UntypedWindow> core = MakeCore(recipe, info, comm);
  if (!core.ok()) return RaiseOnComm(comm, core.status());

  auto window = std::make_unique<Window>(*std::move(core));
  void* const base = recipe.allocates() ? window->core.local().base : recipe.base;
  window->attributes.predefined = {.base = base,
                                   .size = recipe.size,
                                   .disp_unit = static_cast<int>(recipe.disp_unit),
                                   .flavor = FlavorCode(recipe.flavor)};
  if (!Register(*window)) return RaiseOnComm(comm, {MPI_ERR_NO_MEM, "too many windows are open"});
  PMPI_Comm_group(comm, &window->group);
  if (recipe.allocates()) std::memcpy(recipe.base, &base, sizeof base);
  *win = window.release()->handle;
  CountOpenWindows(1);
  Count(Served::kWindows);
  return MPI_SUCCESS;
}

int FreeWindow(Window& window, MPI_Win* win) {
  const absl::Status status = window.core.Free();
  // A refusal leaves the window usable, while one that has failed is let go.
  const ErrorClass error = ErrorClassOf(status);
  int code = window.Report(status);
  if (!status.ok() && error != ErrorClass::kProcAborted && error != ErrorClass::kWin) return code;
  // Only now, since a callback may free the memory that peers were using.
  if (const int deleted = window.attributes.DeleteAll(window.handle); deleted != MPI_SUCCESS) {
    code = window.Raise({deleted, "MPI_Win_free: an attribute's delete callback failed"});
  }
  windows[BitsOf(window.handle) - kFirstWindowHandle] = nullptr;
  CountOpenWindows(-1);
  PMPI_Group_free(&window.group);
  delete &window;
  *win = MPI_WIN_NULL;
  return code;
}

template <typename Unit>
int SharedQuery(MPI_Win win, int rank, MPI_Aint* size, Unit* disp_unit, void* base) {
  return WithWindow(win, [&](Window& window) -> int {
    if (size == nullptr || disp_unit == nullptr || base == nullptr) {
      return window.RaiseNullArgument("MPI_Win_shared_query");
    }
    const absl::StatusOr<Segment> segment = window.core.SharedQuery(RankOf(rank));
    if (!segment.ok()) return window.Raise(segment.status());
    *size = segment->size;
    *disp_unit = static_cast<Unit>(segment->disp_unit);
    std::memcpy(base, &segment->base, sizeof segment->base);
    return MPI_SUCCESS;
  });
}

absl::StatusOr<void*> Allocate(MPI_Aint size, MPI_Info info) {
  if (size < 0) return Error(ErrorClass::kSize, "MPI_Alloc_mem: the size is negative");
  size_t alignment = 1;
  const Hints hints = HintsOf(info);
  if (const auto hint = hints.find("mpi_minimum_memory_alignment"); hint != hints.end()) {
    Hints checked;
    OSC_RETURN_IF_ERROR(internal::MergeHints({*hint}, /*creating=*/true, checked));
    alignment = std::stoull(checked[hint->first]);
  }
  // Never freed, so that the allocator is not torn down whenever the program holds no memory.
  [[maybe_unused]] static const bool pinned = AllocateMemory(1).ok();
  return AllocateMemory(static_cast<size_t>(size), alignment);
}

}  // namespace
}  // namespace osc::mpi

using osc::Flavor;
using osc::mpi::MakeWindow;
using osc::mpi::Window;
using osc::mpi::WithWindow;

// Each has a form whose displacement unit is an int and, from MPI 4, one where it is an MPI_Aint.
#define OSC_CALLS_WITH_UNIT(suffix, Unit)                                                         \
  int PMPI_Win_create##suffix(void* base, MPI_Aint size, Unit unit, MPI_Info info, MPI_Comm comm, \
                              MPI_Win* win) {                                                     \
    return MakeWindow({Flavor::kCreate, base, size, unit}, info, comm, win);                      \
  }                                                                                               \
  int PMPI_Win_allocate##suffix(MPI_Aint size, Unit unit, MPI_Info info, MPI_Comm comm,           \
                                void* base, MPI_Win* win) {                                       \
    return MakeWindow({Flavor::kAllocate, base, size, unit}, info, comm, win);                    \
  }                                                                                               \
  int PMPI_Win_allocate_shared##suffix(MPI_Aint size, Unit unit, MPI_Info info, MPI_Comm comm,    \
                                       void* base, MPI_Win* win) {                                \
    return MakeWindow({Flavor::kShared, base, size, unit}, info, comm, win);                      \
  }                                                                                               \
  int PMPI_Win_shared_query##suffix(MPI_Win win, int rank, MPI_Aint* size,                        \
                                    std::add_pointer_t<Unit> unit, void* base) {                  \
    return osc::mpi::SharedQuery(win, rank, size, unit, base);                                    \
  }                                                                                               \
  OSC_ALSO_AS_MPI(Win_create##suffix);                                                            \
  OSC_ALSO_AS_MPI(Win_allocate##suffix);                                                          \
  OSC_ALSO_AS_MPI(Win_allocate_shared##suffix);                                                   \
  OSC_ALSO_AS_MPI(Win_shared_query##suffix)

OSC_CALLS_WITH_UNIT(, int);
#if MPI_VERSION >= 4
OSC_CALLS_WITH_UNIT(_c, MPI_Aint);
#endif

int PMPI_Win_create_dynamic(MPI_Info info, MPI_Comm comm, MPI_Win* win) {
  return MakeWindow({Flavor::kDynamic}, info, comm, win);
}
OSC_ALSO_AS_MPI(Win_create_dynamic);

int PMPI_Win_free(MPI_Win* win) {
  if (win == nullptr) return osc::mpi::RaiseNullArgument("MPI_Win_free");
  return WithWindow(*win, [&](Window& window) { return osc::mpi::FreeWindow(window, win); });
}
OSC_ALSO_AS_MPI(Win_free);

int PMPI_Win_attach(MPI_Win win, void* base, MPI_Aint size) {
  return WithWindow(win,
                    [&](Window& window) { return window.Report(window.core.Attach(base, size)); });
}
OSC_ALSO_AS_MPI(Win_attach);

int PMPI_Win_detach(MPI_Win win, const void* base) {
  return WithWindow(win, [&](Window& window) { return window.Report(window.core.Detach(base)); });
}
OSC_ALSO_AS_MPI(Win_detach);

int PMPI_Win_get_group(MPI_Win win, MPI_Group* group) {
  return WithWindow(win, [&](Window& window) {
    if (group == nullptr) return window.RaiseNullArgument("MPI_Win_get_group");
    return PMPI_Group_union(window.group, MPI_GROUP_EMPTY, group);
  });
}
OSC_ALSO_AS_MPI(Win_get_group);

int PMPI_Win_set_info(MPI_Win win, MPI_Info info) {
  return WithWindow(win, [&](Window& window) {
    return window.Report(window.core.SetHints(osc::mpi::HintsOf(info)));
  });
}
OSC_ALSO_AS_MPI(Win_set_info);

int PMPI_Win_get_info(MPI_Win win, MPI_Info* info) {
  return WithWindow(win, [&](Window& window) {
    if (info == nullptr) return window.RaiseNullArgument("MPI_Win_get_info");
    int code = PMPI_Info_create(info);
    for (const auto& [key, value] : window.core.hints()) {
      // Open MPI refuses an empty value.
      if (code != MPI_SUCCESS || value.empty()) continue;
      code = PMPI_Info_set(*info, key.c_str(), value.c_str());
    }
    return code;
  });
}
OSC_ALSO_AS_MPI(Win_get_info);

int PMPI_Win_set_name(MPI_Win win, const char* name) {
  return WithWindow(win, [&](Window& window) -> int {
    if (name == nullptr) return window.RaiseNullArgument("MPI_Win_set_name");
    const std::lock_guard lock(window.name_mutex);
    window.name.assign(name, strnlen(name, MPI_MAX_OBJECT_NAME - 1));
    window.name.erase(window.name.find_last_not_of(' ') + 1);
    // For the debugging tools. No name is refused.
    window.core.SetHints({{"osc_name", window.name}}).IgnoreError();
    return MPI_SUCCESS;
  });
}
OSC_ALSO_AS_MPI(Win_set_name);

int PMPI_Win_get_name(MPI_Win win, char* name, int* length) {
  // MPI 4.1 gives this handle a name.
  if (win == MPI_WIN_NULL) return OSC_HOST_CALL(PMPI_Win_get_name)(win, name, length);
  return WithWindow(win, [&](Window& window) -> int {
    if (name == nullptr || length == nullptr) return window.RaiseNullArgument("MPI_Win_get_name");
    const std::lock_guard lock(window.name_mutex);
    std::memcpy(name, window.name.c_str(), window.name.size() + 1);
    *length = static_cast<int>(window.name.size());
    return MPI_SUCCESS;
  });
}
OSC_ALSO_AS_MPI(Win_get_name);

int PMPI_Win_set_errhandler(MPI_Win win, MPI_Errhandler handler) {
  return WithWindow(win, [&](Window& window) -> int {
    if (window.error_handler.Set(handler)) return MPI_SUCCESS;
    return window.Raise({MPI_ERR_ARG, "MPI_Win_set_errhandler: not an error handler for windows"});
  });
}
OSC_ALSO_AS_MPI(Win_set_errhandler);

int PMPI_Win_get_errhandler(MPI_Win win, MPI_Errhandler* handler) {
  return WithWindow(win, [&](Window& window) -> int {
    if (handler == nullptr) return window.RaiseNullArgument("MPI_Win_get_errhandler");
    *handler = window.error_handler.Lend();
    return MPI_SUCCESS;
  });
}
OSC_ALSO_AS_MPI(Win_get_errhandler);

int PMPI_Win_call_errhandler(MPI_Win win, int code) {
  return WithWindow(win, [&](Window& window) -> int {
    window.Raise({code, "the program called MPI_Win_call_errhandler"});
    return MPI_SUCCESS;
  });
}
OSC_ALSO_AS_MPI(Win_call_errhandler);

// Only the integer for MPI_WIN_NULL is the host's to choose.
#define OSC_HANDLE_CONVERSIONS(to_integer, from_integer)                       \
  int PMPI_Win_##to_integer(MPI_Win win) {                                     \
    if (win == MPI_WIN_NULL) return OSC_HOST_CALL(PMPI_Win_##to_integer)(win); \
    return static_cast<int>(osc::mpi::BitsOf(win));                            \
  }                                                                            \
  MPI_Win PMPI_Win_##from_integer(int integer) {                               \
    static const int null = PMPI_Win_##to_integer(MPI_WIN_NULL);               \
    if (integer == null) return MPI_WIN_NULL;                                  \
    return osc::mpi::HandleOf<MPI_Win>(static_cast<unsigned>(integer));        \
  }                                                                            \
  OSC_ALSO_AS_MPI(Win_##to_integer);                                           \
  OSC_ALSO_AS_MPI(Win_##from_integer)

// In MPICH these are casts, and from version 5 also functions.
#if defined(OPEN_MPI) || (defined(MPICH_VERSION) && MPI_VERSION >= 5)
#undef MPI_Win_c2f
#undef MPI_Win_f2c
#undef PMPI_Win_c2f
#undef PMPI_Win_f2c
OSC_HANDLE_CONVERSIONS(c2f, f2c);
#endif
#if MPI_VERSION >= 5
OSC_HANDLE_CONVERSIONS(toint, fromint);
#endif

int PMPI_Alloc_mem(MPI_Aint size, MPI_Info info, void* base) {
  if (base == nullptr) return osc::mpi::RaiseNullArgument("MPI_Alloc_mem");
  const absl::StatusOr<void*> memory = osc::mpi::Allocate(size, info);
  if (!memory.ok()) return osc::mpi::RaiseOnProcess(memory.status());
  std::memcpy(base, &*memory, sizeof(void*));
  return MPI_SUCCESS;
}
OSC_ALSO_AS_MPI(Alloc_mem);

int PMPI_Free_mem(void* base) {
  const absl::Status status = base == nullptr ? absl::OkStatus() : osc::FreeMemory(base);
  return status.ok() ? MPI_SUCCESS : osc::mpi::RaiseOnProcess(status);
}
OSC_ALSO_AS_MPI(Free_mem);
