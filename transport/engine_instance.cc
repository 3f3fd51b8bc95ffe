// Which engine is the process's, also across fork.
#include <pthread.h>
#include <sys/eventfd.h>

#include <mutex>
#include <utility>

#include "transport/engine.h"
#include "transport/error.h"
#include "transport/progress_thread.h"

namespace osc::transport {
namespace {

struct Instance {
  std::mutex mutex;
  std::weak_ptr<Engine> running;
  // Locked for the length of a fork, so that the child gets it in a consistent state.
  std::shared_ptr<Engine> forking;
  // A child must not shut down what its parent still uses.
  std::vector<std::shared_ptr<Engine>> inherited;
};

Instance& TheInstance() {
  static auto& instance = *new Instance;
  return instance;
}

void BeforeFork() {
  Instance& instance = TheInstance();
  instance.mutex.lock();
  instance.forking = instance.running.lock();
  if (instance.forking != nullptr) instance.forking->lock();
}

void AfterForkInParent() {
  Instance& instance = TheInstance();
  const std::shared_ptr<Engine> engine = std::move(instance.forking);
  if (engine != nullptr) engine->unlock();
  instance.mutex.unlock();
}

void AfterForkInChild() {
  Instance& instance = TheInstance();
  if (instance.forking != nullptr) {
    instance.forking->LeaveToParent();
    instance.inherited.push_back(instance.forking);
  }
  instance.running.reset();
  AfterForkInParent();
}

}  // namespace

absl::StatusOr<std::shared_ptr<Engine>> Engine::Acquire() {
  Instance& instance = TheInstance();
  static const int fork_error = pthread_atfork(&BeforeFork, &AfterForkInParent, &AfterForkInChild);
  if (fork_error != 0) return Error(ErrorClass::kNoMem, "cannot register handlers for fork");
  const std::lock_guard lock(instance.mutex);
  if (auto engine = instance.running.lock()) return engine;
  OSC_RETURN_IF_ERROR(ProgressThread::Configuration().status());
  OSC_ASSIGN_OR_RETURN(Directory directory, Directory::Open());
  Descriptor kick(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK));
  if (!kick) return SystemError("eventfd");
  auto engine = std::make_shared<Engine>(std::move(directory), std::move(kick));
  instance.running = engine;
  return engine;
}

void Engine::StartAnotherNextTime() {
  const std::lock_guard lock(TheInstance().mutex);
  TheInstance().running.reset();
}

void Engine::LeaveToParent() {
  inherited_ = Error(ErrorClass::kOther, "a forked child cannot use its parent's part of a job");
  // The other threads were not copied.
  contenders_ = 0;
  followers_ = 0;
  sleeper_ = Sleeper::kNone;
  kick_ = {};
  directory_.LeaveToParent();
  for (const auto& links : links_) {
    for (const auto& link : links) {
      if (link == nullptr) continue;
      link->send_failure_ = inherited_;
      link->Lose(inherited_);
    }
  }
  for (const auto& [port, sink] : std::exchange(sinks_, {})) sink->LeaveToParent(inherited_);
  retries_.clear();
}

}  // namespace osc::transport
