#include "transport/engine.h"

#include <poll.h>
#include <sched.h>
#include <sys/eventfd.h>

#include <algorithm>
#include <mutex>
#include <new>
#include <thread>
#include <utility>

#include "absl/container/inlined_vector.h"
#include "transport/error.h"
#include "transport/progress_thread.h"

namespace osc::transport {
namespace {

using std::chrono::microseconds;
using std::chrono::milliseconds;

constexpr microseconds kSpinTime(20);
// The idle hook's library may yield or be slow to poll, so shorter waits do without it.
constexpr microseconds kHookDelay(100);
constexpr milliseconds kYieldTime(2);
constexpr microseconds kNapTime(500);
// A yield that finds nothing else to run returns faster than this.
constexpr microseconds kContextSwitch(2);
// One that takes longer ran a thread that does not yield in turn.
constexpr microseconds kTimeSlice(1000);
// Bounds the share of time that finding this out again can cost.
constexpr int kShunFactor = 16;
constexpr Clock::duration kLongestShun = milliseconds(250);
constexpr int kRoundsPerClockReading = 16;
constexpr std::chrono::seconds kFarewellTime(2);

constexpr size_t kReserveSize = size_t{512} * 1024;

// Relaxed: it points to code, and publishes no data.
std::atomic<void (*)()> idle_hook = nullptr;

// Reads the clock only if a tool wants to know.
class WaitTimer {
 public:
  ~WaitTimer() {
    if (hook_ != nullptr) hook_(began_);
  }

 private:
  void (*const hook_)(Clock::time_point) = wait_hooks.ended.load(std::memory_order_relaxed);
  const Clock::time_point began_ = hook_ != nullptr ? Clock::now() : Clock::time_point();
};

}  // namespace

class Engine::Delivery final : public Inbox {
 public:
  Delivery(Engine& engine, size_t transport) : engine_(engine), transport_(transport) {}

  void Receive(PeerIndex peer, std::span<const std::byte> bytes) override {
    Link& link = From(peer);
    try {
      link.Receive(bytes);
    } catch (const std::bad_alloc&) {
      link.QuitForLackOfMemory();
    }
  }
  std::span<std::byte> Landing(PeerIndex peer) override { return From(peer).Landing(); }
  void Landed(PeerIndex peer, size_t size) override { From(peer).Landed(size); }
  void Lost(PeerIndex peer, const absl::Status& why) override { From(peer).Lose(why); }

 private:
  Link& From(PeerIndex peer) { return engine_.LinkTo(peer, transport_); }

  Engine& engine_;
  size_t transport_;
};

void Engine::SetIdleHook(void (*hook)()) { idle_hook = hook; }

Engine::Engine(Directory directory, Descriptor kick)
    : spin_time_(kSpinTime),
      kick_(std::move(kick)),
      directory_(std::move(directory)),
      links_(directory_.size()),
      reserve_(std::make_unique_for_overwrite<std::byte[]>(kReserveSize)) {}

Engine::~Engine() {
  progress_thread_.reset();
  const std::lock_guard lock(*this);
  // Peers may wait for the last messages, such as the news that a window was abandoned.
  const Clock::time_point deadline = Clock::now() + kFarewellTime;
  while (!pending_.empty() && Clock::now() < deadline) {
    if (Poll()) continue;
    for (Link* link : pending_) link->Health(/*probe=*/true);
    Doze(Sleeper::kApplication, kNapTime);
  }
}

void Engine::LockContended() {
  contenders_.fetch_add(1, std::memory_order_relaxed);
  for (int attempt = 0; !try_lock(); ++attempt) {
    if (attempt < 64) {
      Pause();
    } else if (attempt < 256) {
      sched_yield();
    } else {
      std::this_thread::sleep_for(microseconds(50));
    }
  }
  contenders_.fetch_sub(1, std::memory_order_relaxed);
}

void Engine::Breathe() {
  unlock();
  if (contenders_.load(std::memory_order_relaxed) != 0) sched_yield();
  Pause();
  lock();
}

void Engine::CallIdleHook() {
  const auto hook = idle_hook.load(std::memory_order_relaxed);
  if (hook == nullptr) return;
  unlock();
  hook();
  lock();
}

void Engine::Yield() {
  const uint64_t rounds = rounds_.load(std::memory_order_relaxed);
  unlock();
  const Clock::time_point before = Clock::now();
  sched_yield();
  const Clock::time_point after = Clock::now();
  lock();
  const bool hogged = after - before > kTimeSlice;
  const bool crowded = !hogged && after - before > kContextSwitch;
  // Spinning holds up a rank that shares this core. If it is a thread of this process that does,
  // the peer may well be running, and answer sooner than a switch takes.
  const bool by_sibling = rounds_.load(std::memory_order_relaxed) != rounds;
  spin_time_ = !crowded ? kSpinTime : by_sibling ? kContextSwitch : microseconds(0);
  if (hogged) shun_yields_until_ = after + std::min(kShunFactor * (after - before), kLongestShun);
}

absl::Status Engine::Wait(absl::FunctionRef<bool()> done,
                          absl::FunctionRef<absl::Status(bool)> check, const Alarm& alarm) {
  if (done()) return absl::OkStatus();
  const WaitTimer timer;
  Clock::time_point began;
  Clock::time_point idle_since;
  Clock::time_point probed;
  Clock::duration idle{};
  bool worked = false;
  for (unsigned round = 1; !done(); ++round) {
    if (Progress()) {
      worked = true;
      idle = {};
    }
    if (done()) break;
    const bool spin = idle < spin_time_;
    if (!spin || round % kRoundsPerClockReading == 0) {
      const Clock::time_point now = Clock::now();
      if (began == Clock::time_point()) began = probed = idle_since = now;
      if (std::exchange(worked, false)) idle_since = now;
      idle = now - idle_since;
      const bool probe = now - probed >= kProbeInterval;
      if (probe) {
        probed = now;
        if (const auto hook = wait_hooks.lasting.load(std::memory_order_relaxed)) hook();
      }
      if (probe || troubled_) {
        // A peer may have done its part just before it left.
        if (absl::Status status = check(probe); !status.ok()) {
          return done() ? absl::OkStatus() : status;
        }
      }
      // Also at a probe, since peers may keep this wait busy until the hook has let another go on.
      if (probe || (!spin && now - began >= kHookDelay)) {
        CallIdleHook();
        if (done()) break;
      }
    }
    if (spin || worked) {
      Breathe();
      continue;
    }
    ++stalls_;
    if (idle < kYieldTime && idle_since + idle >= shun_yields_until_) {
      Yield();
    } else {
      DozeOnAlarm(done, alarm);
    }
  }
  return absl::OkStatus();
}

void Engine::DozeOnAlarm(absl::FunctionRef<bool()> done, const Alarm& alarm) {
  const bool hooked = idle_hook.load(std::memory_order_relaxed) != nullptr;
  // Sequentially consistent, like the writer's change and its look at the count that follows:
  // either it sees a sleeper, or `done` sees the change.
  for (auto* count : {alarm.sleepers, alarm.more_sleepers}) {
    if (count != nullptr) count->fetch_add(1);
  }
  if (!done()) {
    Doze(Sleeper::kApplication,
         alarm.naps || hooked ? Clock::duration(2 * kNapTime) : kProbeInterval);
  }
  for (auto* count : {alarm.sleepers, alarm.more_sleepers}) {
    if (count != nullptr) count->fetch_sub(1);
  }
}

void Engine::Doze(Sleeper who, std::optional<Clock::duration> limit) {
  if (sleeper_ != Sleeper::kNone) {
    if (!retries_.empty() && !napping_ && !kicked_) Kick();
    ++followers_;
    follow_.wait_for(*this, limit.value_or(std::chrono::hours(1)));
    --followers_;
    return;
  }
  // Nothing announces that a held-back record can go on.
  napping_ = !retries_.empty();
  if (napping_) limit = kNapTime;
  absl::InlinedVector<pollfd, 4> descriptors = {{kick_.get(), POLLIN, 0}};
  bool armed = true;
  for (Transport* transport : directory_.transports()) {
    if (transport == nullptr) continue;
    armed = transport->Arm() && armed;
    descriptors.push_back({transport->descriptor(), POLLIN, 0});
  }
  // A link that queued more since the last round has not tried to send it.
  if (armed && !PushPending()) {
    const auto nanoseconds = std::chrono::nanoseconds(limit.value_or(Clock::duration())).count();
    const timespec timeout = {nanoseconds / 1'000'000'000, nanoseconds % 1'000'000'000};
    sleeper_ = who;
    unlock();
    ppoll(descriptors.data(), descriptors.size(), limit ? &timeout : nullptr, nullptr);
    lock();
    sleeper_ = Sleeper::kNone;
  }
  for (Transport* transport : directory_.transports()) {
    if (transport != nullptr) transport->Disarm();
  }
  if (eventfd_t ignored = 0; std::exchange(kicked_, false)) eventfd_read(kick_.get(), &ignored);
  Notify();
}

void Engine::Kick() {
  kicked_ = true;
  eventfd_write(kick_.get(), 1);
}

void Engine::Notify() {
  if (followers_ != 0) follow_.notify_all();
  if (sleeper_ == Sleeper::kApplication && !kicked_) Kick();
}

void Engine::NoteTrouble() {
  troubled_ = true;
  Notify();
}

bool Engine::Progress() {
  rounds_.store(rounds_.load(std::memory_order_relaxed) + 1, std::memory_order_relaxed);
  return Poll();
}

bool Engine::TryProgress() {
  if (contenders_.load(std::memory_order_relaxed) != 0 || !try_lock()) {
    // The other thread may share this core, and the caller's own loop never yields. Counting the
    // round has a progress thread stand aside.
    rounds_.fetch_add(1, std::memory_order_relaxed);
    sched_yield();
    return false;
  }
  const bool worked = Progress();
  BeforeLeaving();
  unlock();
  return worked;
}

bool Engine::Poll() noexcept {
  bool worked = PushPending();
  bool received = false;
  for (size_t index = 0; index < directory_.size(); ++index) {
    Transport* const transport = directory_.transports()[index];
    Delivery delivery(*this, index);
    if (transport == nullptr) continue;
    delivering_ = true;
    const bool heard = transport->Poll(delivery);
    delivering_ = false;
    // Replies need not wait for the other transports.
    if (heard && retries_.empty()) PushPending();
    received = received || heard;
  }
  const bool retries = !retries_.empty();
  for (size_t turns = retries_.size(); turns != 0 && !retries_.empty(); --turns) {
    Sink* const sink = retries_.front();
    retries_.erase(retries_.begin());
    received = sink->Retry() || received;
  }
  if (received && retries) PushPending();
  if (worked || received) Notify();
  return worked || received;
}

void Engine::PushAll() {
  if (PushPending()) Notify();
}

bool Engine::PushPending() {
  if (pending_.empty()) return false;
  bool moved = false;
  std::erase_if(pending_, [&](Link* link) {
    const uint64_t before = link->sent();
    link->Push();
    moved = moved || link->sent() != before;
    link->listed_as_pending_ = !link->drained();
    return link->drained();
  });
  return moved;
}

void Engine::ListAsPending(Link& link) {
  if (!std::exchange(link.listed_as_pending_, true)) pending_.push_back(&link);
}

absl::Status Engine::StartProgressThread() {
  if (progress_thread_ != nullptr || !inherited_.ok()) return absl::OkStatus();
  OSC_ASSIGN_OR_RETURN(progress_thread_, ProgressThread::Start(*this));
  return absl::OkStatus();
}

Link& Engine::LinkTo(PeerIndex peer, size_t transport) {
  auto& links = links_[transport];
  // kSelf wraps to the first place. Its link carries nothing, but a route needs one.
  const size_t place = static_cast<PeerIndex>(peer + 1);
  if (place >= links.size()) links.resize(place + 1);
  if (links[place] == nullptr) {
    links[place] = std::make_unique<Link>(*this, directory_.transport(transport), peer);
    if (!inherited_.ok()) links[place]->Lose(inherited_);
  }
  return *links[place];
}

uint64_t Engine::AddSink(Sink& sink) {
  sinks_[++last_port_] = &sink;
  return last_port_;
}

void Engine::RemoveSink(uint64_t port) {
  if (const auto node = sinks_.extract(port)) std::erase(retries_, node.mapped());
}

Sink* Engine::FindSink(uint64_t port) const {
  const auto found = sinks_.find(port);
  return found == sinks_.end() ? nullptr : found->second;
}

void Engine::RetryLater(Sink& sink) {
  if (!std::ranges::contains(retries_, &sink)) {
    retries_.push_back(&sink);
  }
}

}  // namespace osc::transport
