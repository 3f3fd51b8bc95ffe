#include "osc/mpi/host.h"

#include <dlfcn.h>
#include <link.h>

#include <array>
#include <cstdio>
#include <cstdlib>
#include <utility>
#include <vector>

#include "osc/mpi/tools.h"

namespace osc::mpi {
namespace {

// Every MPI has this, the drop-in does not replace it, and it works before MPI_Init.
constexpr const char* kProbe = "PMPI_Get_library_version";

#define OSC_TEXT_OF(macro) OSC_TEXT(macro)
#define OSC_TEXT(token) #token
#if defined(OPEN_MPI)
constexpr const char* kBuiltFor = "Open MPI v" OSC_TEXT_OF(OMPI_MAJOR_VERSION);
#elif defined(MPICH_VERSION)
constexpr const char* kBuiltFor = "MPICH " MPICH_VERSION;
#else
constexpr const char* kBuiltFor = "the standard ABI";
#endif

// Null unless `library` or one of its dependencies defines it.
void* SymbolIn(const char* library, const char* name) {
  void* const handle = dlopen(library, RTLD_LAZY | RTLD_NOLOAD);
  if (handle == nullptr) return nullptr;
  void* const symbol = dlsym(handle, name);
  dlclose(handle);
  return symbol;
}

std::string FileOf(const void* address) {
  Dl_info info = {};
  return dladdr(address, &info) != 0 ? info.dli_fname : "";
}

std::vector<std::string> LoadedLibraries() {
  std::vector<std::string> names;
  dl_iterate_phdr(
      [](dl_phdr_info* info, size_t /*size*/, void* out) {
        if (*info->dlpi_name != '\0') {
          static_cast<std::vector<std::string>*>(out)->emplace_back(info->dlpi_name);
        }
        return 0;
      },
      &names);
  return names;
}

[[noreturn]] void RefuseHost(const std::string& host) {
  Die(std::string("libosc_mpi.so was built for ") + kBuiltFor +
      ", but this program uses another MPI: " + host +
      ". Build it with --repo_env=MPICC= and that MPI's mpicc.");
}

// Releases of one MPI share a file name, but not the calls that take a window.
void CheckRelease() {
  std::array<char, MPI_MAX_LIBRARY_VERSION_STRING> text = {};
  int length = 0;
  PMPI_Get_library_version(text.data(), &length);
  const std::string version = text.data();
#if defined(OPEN_MPI)
  const bool same = version.starts_with(std::string(kBuiltFor) + ".");
#elif defined(MPICH_VERSION)
  int major = 0;
  int minor = 0;
  const bool same = PMPI_Get_version(&major, &minor) == MPI_SUCCESS && major == MPI_VERSION;
#else
  const bool same = true;
#endif
  if (!same) RefuseHost(version.substr(0, version.find_first_of(",\n")));
}

[[gnu::constructor]] void CheckHostAtLoad() { CheckHost(); }

}  // namespace

void* HostSymbol(const char* name) {
  if (void* const follower = FollowerOf(name)) return follower;
  void* const symbol = dlsym(RTLD_NEXT, name);
  if (symbol == nullptr) Die(std::string(name) + " was not found; link libosc_mpi.so ahead of MPI");
  return symbol;
}

void* SymbolFor(const void* caller, const char* name) {
  thread_local constinit const void* last_caller = nullptr;
  thread_local constinit void* symbol = nullptr;
  if (std::exchange(last_caller, caller) != caller) symbol = SymbolIn(FileOf(caller).c_str(), name);
  if (symbol == nullptr) Die(std::string(name) + " was not found for " + FileOf(caller));
  return symbol;
}

void CheckHost() {
  // The drop-in brings its own MPI along, so a program of another one has two.
  void* const own = SymbolIn(FileOf(reinterpret_cast<void*>(&CheckHost)).c_str(), kProbe);
  for (const std::string& library : LoadedLibraries()) {
    void* const probe = SymbolIn(library.c_str(), kProbe);
    if (probe != nullptr && probe != own) RefuseHost(FileOf(probe));
  }
  CheckRelease();
}

void Print(const std::string& message) { std::fputs(("osc: " + message + "\n").c_str(), stderr); }

void Die(const std::string& message) {
  Print(message);
  std::_Exit(EXIT_FAILURE);
}

}  // namespace osc::mpi
