#include "transport/verbs/library.h"

#include <dlfcn.h>
#include <sys/resource.h>

#include <cerrno>

#include "absl/strings/str_cat.h"
#include "transport/error.h"

namespace osc::transport::verbs {
namespace {

absl::Status Load() {
  void* const library = dlopen("libibverbs.so.1", RTLD_NOW | RTLD_LOCAL);
  bool complete = library != nullptr;
  const auto find = [&]<typename Function>(Function& function, const char* name) {
    if (complete) function = reinterpret_cast<Function>(dlsym(library, name));
    complete = function != nullptr;
  };
#define OSC_VERBS_FIND(name) find(Ibv().name, "ibv_" #name);
  OSC_VERBS_FUNCTIONS(OSC_VERBS_FIND)
#undef OSC_VERBS_FIND
  find(Ibv().query_gid_ex, "_ibv_query_gid_ex");
  if (complete) return absl::OkStatus();
  return Error(ErrorClass::kOther,
               absl::StrCat(dlerror(), "; install libibverbs from rdma-core 32 or later"));
}

}  // namespace

absl::Status LoadLibrary() {
  static const auto& status = *new absl::Status(Load());
  return status;
}

Library& Ibv() {
  static Library library;
  return library;
}

absl::Status Check(int result, const char* what) {
  if (result == 0) [[likely]]
    return absl::OkStatus();
  if (result > 0) errno = result;
  return SystemError(what);
}

absl::Status LockedMemoryError(const std::string& what) {
  const bool refused = errno == ENOMEM || errno == EPERM || errno == EAGAIN;
  absl::Status status = SystemError(what);
  rlimit limit{};
  if (!refused || getrlimit(RLIMIT_MEMLOCK, &limit) != 0 || limit.rlim_cur == RLIM_INFINITY) {
    return status;
  }
  return Error(ErrorClass::kNoMem,
               absl::StrCat(status.message(), "; the locked-memory limit is ", limit.rlim_cur >> 10,
                            " KiB: raise it with 'ulimit -l unlimited', or with memlock in "
                            "/etc/security/limits.conf"));
}

}  // namespace osc::transport::verbs
