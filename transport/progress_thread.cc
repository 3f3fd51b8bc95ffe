#include "transport/progress_thread.h"

#include <pthread.h>
#include <sched.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <mutex>
#include <system_error>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "transport/engine.h"
#include "transport/error.h"
#include "transport/settings.h"

namespace osc::transport {
namespace {

using std::chrono::microseconds;

constexpr microseconds kFirstTick(50);
constexpr microseconds kLongestTick(1000);
constexpr microseconds kLingerTime(30);

// From Linux 6.12 on, a thread with a short time slice preempts a computing one when it wakes.
// Older kernels ignore the request.
void AskForShortSlice() {
  struct {
    uint32_t size = 48;
    uint32_t policy = SCHED_OTHER;
    uint64_t flags = 0;
    int32_t nice = getpriority(PRIO_PROCESS, 0);
    uint32_t priority = 0;
    uint64_t slice_nanoseconds = 100'000;
    uint64_t deadline = 0;
    uint64_t period = 0;
  } const attributes;
  if (sched_getscheduler(0) == SCHED_OTHER) syscall(SYS_sched_setattr, 0, &attributes, 0);
}

}  // namespace

absl::StatusOr<ProgressThread::Options> ProgressThread::Configuration() {
  const std::string value = SettingValue("OSC_PROGRESS");
  if (value == "on" || value == "off") return Options{.enabled = value == "on"};
  if (int cpu = 0; absl::SimpleAtoi(value, &cpu) && cpu >= 0 && cpu < CPU_SETSIZE) {
    return Options{.cpu = cpu};
  }
  return BadSetting("OSC_PROGRESS", "on, off or the number of a CPU");
}

absl::StatusOr<std::unique_ptr<ProgressThread>> ProgressThread::Start(Engine& engine) {
  OSC_ASSIGN_OR_RETURN(const Options options, Configuration());
  if (!options.enabled) return nullptr;

  // The thread inherits its CPUs and its signal mask. Signals are the application's.
  cpu_set_t old_cpus;
  if (options.cpu) {
    cpu_set_t cpus;
    CPU_ZERO(&cpus);
    CPU_SET(static_cast<size_t>(*options.cpu), &cpus);
    if (sched_getaffinity(0, sizeof old_cpus, &old_cpus) != 0 ||
        sched_setaffinity(0, sizeof cpus, &cpus) != 0) {
      return SystemError(absl::StrCat("OSC_PROGRESS: cannot pin a thread to CPU ", *options.cpu));
    }
  }
  sigset_t all_signals;
  sigset_t old_signals;
  sigfillset(&all_signals);
  pthread_sigmask(SIG_SETMASK, &all_signals, &old_signals);
  const absl::Cleanup restore = [&] {
    pthread_sigmask(SIG_SETMASK, &old_signals, nullptr);
    if (options.cpu) sched_setaffinity(0, sizeof old_cpus, &old_cpus);
  };

  auto progress = std::make_unique<ProgressThread>(engine);
  try {
    progress->thread_ = std::thread(&ProgressThread::Run, progress.get());
  } catch (const std::system_error& error) {
    return Error(ErrorClass::kOther, absl::StrCat("no progress thread: ", error.what()));
  }
  pthread_setname_np(progress->thread_.native_handle(), "osc-progress");
  return progress;
}

ProgressThread::~ProgressThread() {
  if (!thread_.joinable()) return;
  {
    const std::lock_guard lock(engine_);
    stop_ = true;
    engine_.Kick();
  }
  thread_.join();
}

void ProgressThread::Run() {
  AskForShortSlice();
  const std::lock_guard lock(engine_);
  while (!stop_) {
    if (ApplicationPolled() || engine_.left_work_) {
      StandAside();
    } else if (engine_.Poll()) {
      Linger();
    } else {
      engine_.Doze(Engine::Sleeper::kProgressThread, std::nullopt);
    }
  }
}

bool ProgressThread::ApplicationPolled() {
  const uint64_t rounds = engine_.rounds_.load(std::memory_order_relaxed);
  return std::exchange(rounds_seen_, rounds) != rounds;
}

// Sleeps on a timer, so that arriving messages do not wake this thread and batches have time to
// fill. It stays off the lock, whose holder it may have just preempted.
void ProgressThread::StandAside() {
  microseconds tick = kFirstTick;
  do {
    engine_.unlock();
    do {
      std::this_thread::sleep_for(tick);
      tick = std::min(2 * tick, kLongestTick);
    } while (ApplicationPolled() && !stop_);
    engine_.lock();
    engine_.Poll();
  } while (std::exchange(engine_.left_work_, false) && !stop_);
}

void ProgressThread::Linger() {
  // Lingering in vain takes the core from the application, or from the very rank that would send.
  if (misses_ >= 2 && ++misses_ % 16 != 0) return engine_.Breathe();
  ++misses_;
  Clock::time_point deadline = Clock::now() + kLingerTime;
  while (!stop_ && engine_.rounds_.load(std::memory_order_relaxed) == rounds_seen_) {
    engine_.Breathe();
    if (engine_.Poll()) {
      misses_ = 0;
      deadline = Clock::now() + kLingerTime;
    } else if (Clock::now() >= deadline) {
      return;
    }
  }
}

}  // namespace osc::transport
