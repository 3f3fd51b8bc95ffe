// MPICH never yields while it waits, so with more ranks than cores each message costs a time slice.
// Standing in for UCX's polling call lets the testee yield on its behalf.
#include <dlfcn.h>
#include <sched.h>

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" unsigned ucp_worker_progress(void* worker) {
  static const auto poll =
      reinterpret_cast<unsigned (*)(void*)>(dlsym(RTLD_NEXT, "ucp_worker_progress"));
  const unsigned events = poll(worker);
  if (events == 0) sched_yield();
  return events;
}
