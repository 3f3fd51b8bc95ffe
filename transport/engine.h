// The process's one engine: its transports, its links to peers, and the waiting that drives them.
//
//   Guard guard(engine);
//   link.Append(...);
//   OSC_RETURN_IF_ERROR(engine.Wait([&] { return replied; },
//                                   [&](bool probe) { return link.Health(probe); }));
//
// One lock covers everything that travels in messages; mapped memory never needs it. Methods
// require it unless they say otherwise.
#pragma once

#include <atomic>
#include <condition_variable>
#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "transport/cpu.h"
#include "transport/descriptor.h"
#include "transport/directory.h"
#include "transport/graveyard.h"
#include "transport/link.h"
#include "transport/mailbox.h"
#include "transport/outbox.h"

namespace osc::transport {

class ProgressThread;

inline constexpr std::chrono::milliseconds kProbeInterval(20);

struct Statistics {
  // Calls in which a transport took bytes.
  uint64_t messages_sent = 0;
};

// How a wait for a word in shared memory gets woken.
struct Alarm {
  // Raised while the thread sleeps, so that whoever changes the word knows to send kWake.
  std::atomic<uint32_t>* sleepers = nullptr;
  std::atomic<uint32_t>* more_sleepers = nullptr;
  // The wait may end with no kWake, so it sleeps in short naps.
  bool naps = false;
};

// How the debugging tools follow waits. Both run under the lock, on the thread that waits.
struct WaitHooks {
  // At each probe, so only in waits that last.
  std::atomic<void (*)()> lasting = nullptr;
  // After each wait that did not end at once.
  std::atomic<void (*)(Clock::time_point began)> ended = nullptr;
};
inline constinit WaitHooks wait_hooks;

class Engine {
 public:
  // Starts the engine unless it is running; it stops with its last owner. Needs no lock.
  static absl::StatusOr<std::shared_ptr<Engine>> Acquire();
  // Has Acquire start a second engine, so that a test can hold two ranks. Needs no lock.
  static void StartAnotherNextTime();
  // Called now and then, without the lock, by application threads that wait. Needs no lock.
  static void SetIdleHook(void (*hook)());

  Engine(Directory directory, Descriptor kick);
  ~Engine();

  // Acquire and release order all that the lock covers. The relaxed load only spares a write.
  void lock() {
    if (locked_.exchange(true, std::memory_order_acquire)) [[unlikely]]
      LockContended();
  }
  bool try_lock() {
    return !locked_.load(std::memory_order_relaxed) &&
           !locked_.exchange(true, std::memory_order_acquire);
  }
  void unlock() { locked_.store(false, std::memory_order_release); }

  // Serves all windows until `done` holds or `check` fails. Both run under the lock, which is let
  // go in between. `check` is asked to probe its peers only once the wait has lasted.
  absl::Status Wait(absl::FunctionRef<bool()> done, absl::FunctionRef<absl::Status(bool)> check,
                    const Alarm& alarm = {});
  // One round of sending and serving by an application thread.
  bool Progress();
  // The same, skipped if another thread is at it. Takes the lock itself.
  bool TryProgress();
  // A round, and a turn for other threads, in the middle of a long job.
  void Intermission() {
    Progress();
    Breathe();
  }
  void PushAll();
  // Has this process's sleeping waiters look again.
  void Notify();
  void NoteTrouble();

  absl::Status StartProgressThread();
  // In the child of a fork: ends every link and window here, unnoticed by parent and peers.
  void LeaveToParent();
  // Frees memory that was set aside for reporting that there is no more.
  void ReleaseReserve() { reserve_.reset(); }

  Link& LinkTo(PeerIndex peer, size_t transport);
  // Takes the link on Wait's rounds until it is drained.
  void ListAsPending(Link& link);

  uint64_t AddSink(Sink& sink);
  void RemoveSink(uint64_t port);
  Sink* FindSink(uint64_t port) const;
  // Has Sink::Retry called on the next round.
  void RetryLater(Sink& sink);

  // Unless all ranks have agreed to end the window, peers may still write to its memory, which is
  // then kept from reuse until the engine stops.
  void Dispose(Remains remains, bool agreed) {
    if (!agreed && remains != nullptr) graveyard_.KeepForGood(std::move(remains));
    remains = nullptr;
  }

  Directory& directory() { return directory_; }
  Graveyard& graveyard() { return graveyard_; }
  Mailbox& mailbox() { return mailbox_; }
  BatchPool& batch_pool() { return batch_pool_; }
  Statistics& statistics() { return statistics_; }
  // Whether the caller runs inside a transport's Poll.
  bool delivering() const { return delivering_; }
  // How often a wait has given up its core for lack of news.
  uint32_t stalls() const { return stalls_; }
  bool has_progress_thread() const { return progress_thread_ != nullptr; }

 private:
  friend class Guard;
  friend class ProgressThread;
  class Delivery;
  enum class Sleeper : uint8_t { kNone, kApplication, kProgressThread };

  void LockContended();
  // Lets go of the lock for a moment, or for as long as other threads want it.
  void Breathe();
  void Yield();
  void CallIdleHook();
  // A round cannot be left half done, so an exception ends the process.
  bool Poll() noexcept;
  bool PushPending();
  // Sleeps until something may have happened. One thread watches the descriptors, others follow it.
  void Doze(Sleeper who, std::optional<Clock::duration> limit);
  void DozeOnAlarm(absl::FunctionRef<bool()> done, const Alarm& alarm);
  void Kick();
  void BeforeLeaving() {
    if (pending_.empty() && retries_.empty()) return;
    left_work_ = true;
    if (sleeper_ != Sleeper::kNone && !kicked_) Kick();
  }

  std::atomic<bool> locked_ = false;
  // These two are relaxed: they steer who yields or sleeps, and a stale value only costs time.
  std::atomic<uint32_t> contenders_ = 0;
  // Rounds made by application threads. The progress thread reads it without the lock.
  std::atomic<uint64_t> rounds_ = 0;
  bool left_work_ = false;
  bool delivering_ = false;
  bool troubled_ = false;
  uint32_t stalls_ = 0;
  // How long a wait spins. It depends on who ran during the last yield.
  Clock::duration spin_time_;
  // A yield lost the core for a whole time slice. A sleeper gets it back sooner, so until this
  // time waits sleep instead.
  Clock::time_point shun_yields_until_;

  Sleeper sleeper_ = Sleeper::kNone;
  bool napping_ = false;
  bool kicked_ = false;
  int followers_ = 0;
  std::condition_variable_any follow_;
  Descriptor kick_;

  Directory directory_;
  BatchPool batch_pool_;
  // By transport, then by peer.
  std::vector<std::vector<std::unique_ptr<Link>>> links_;
  std::vector<Link*> pending_;
  absl::flat_hash_map<uint64_t, Sink*> sinks_;
  uint64_t last_port_ = 0;
  std::vector<Sink*> retries_;
  Mailbox mailbox_;
  Statistics statistics_;
  Graveyard graveyard_;
  std::unique_ptr<std::byte[]> reserve_;
  // Not OK in the child of a fork.
  absl::Status inherited_;
  std::unique_ptr<ProgressThread> progress_thread_;
};

// Holds the engine's lock for an application thread, and hands over the work that it leaves.
class Guard {
 public:
  explicit Guard(Engine& engine) : engine_(engine) { engine_.lock(); }
  Guard(const Guard&) = delete;
  Guard& operator=(const Guard&) = delete;
  ~Guard() {
    engine_.BeforeLeaving();
    engine_.unlock();
  }

 private:
  Engine& engine_;
};

}  // namespace osc::transport
