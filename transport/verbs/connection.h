// The reliable queue pairs between this process and one peer, made on first use.
//
// One pair carries the stream both ways. Each rail has two more, one for each end's transfers. So a
// stream that waits for a stopped peer holds up no transfer, and a refused key breaks only the pair
// of the end that used it, which knows what had run and gets a new one.
#pragma once

#include <sys/uio.h>

#include <deque>
#include <optional>
#include <span>

#include "absl/status/status.h"
#include "transport/verbs/protocol.h"
#include "transport/verbs/station.h"
#include "transport/verbs/work_queue.h"

namespace osc::transport::verbs {

// Why the two ends cannot connect, if so.
absl::Status CheckCompatible(const Card& own, const Card& theirs);

class Connection {
 public:
  // Told of what the transport must act on later.
  class Owner {
   public:
    virtual void OnStreamPair(Connection& connection, uint32_t number) = 0;
    // It wants Greet called at next_greeting(), for as long as it is connecting().
    virtual void OnConnecting(Connection& connection) = 0;
    virtual void OnFailure(Connection& connection) = 0;

   protected:
    ~Owner() = default;
  };

  // One to kSelf has no stream, and a pair on each rail that is connected to itself.
  Connection(Station& station, Owner& owner, PeerIndex peer, const Card& card);

  PeerIndex peer() const { return peer_; }
  Station& station() const { return station_; }
  const absl::Status& failure() const { return failure_; }

  // Starts connecting, unless it has.
  void Open();
  bool connecting() const;
  Clock::time_point next_greeting() const { return next_greeting_; }
  void Greet();
  void OnGreeting(const Greeting& greeting);

  // Returns how many bytes were posted.
  size_t Send(std::span<const iovec> parts);
  void OnMessage(const ibv_wc& arrival);

  // The first lane leads to the peer's main adapter, where all atomics on its memory run.
  struct Lane {
    Lane(Connection& connection, size_t rail);

    const size_t rail;
    const PortAddress& remote;
    const uint32_t max_message;
    WorkQueue queue;
    uint32_t generation = 0;
    QueuePair incoming;
    uint32_t incoming_generation = 0;
    uint64_t finished_at_probe = 0;
    Clock::duration silence{};
  };
  std::deque<Lane>& lanes() { return lanes_; }

  void Probe();
  void StopKnocking() { knock_.reset(); }
  void Fail(const absl::Status& why);
  // After a failure, once all that arrived has been delivered.
  void CloseStream() { stream_.Abort(failure_, /*close=*/true); }
  uint32_t stream_pair() const { return stream_.pair().number(); }

  // Whether the peer's adapter has all of the stream. If not, it asks.
  bool Drained();
  void SayFarewell();

 private:
  absl::Status MakePairs();
  absl::Status Renew(Lane& lane);
  absl::Status Accept(const Greeting& greeting);
  void StartGreeting();
  void Tell(uint32_t flags);
  void OnLaneFailure(Lane& lane, const absl::Status& why);
  Clock::duration MeasureSilence(Clock::duration elapsed);
  void AskWitness(Clock::time_point now, Clock::duration silence);
  void FailUnless(const absl::Status& status);

  Station& station_;
  Owner& owner_;
  const PeerIndex peer_;
  const Card card_;
  absl::Status failure_;
  bool opened_ = false;
  bool joined_ = false;
  Handle<ibv_ah> path_;
  WorkQueue stream_;
  std::deque<Lane> lanes_;
  Clock::time_point next_greeting_;
  Clock::duration greeting_interval_{};

  // Counts of the stream's messages. Each message tells the peer how many of its own were taken.
  uint32_t sent_ = 0;
  uint32_t taken_by_peer_ = 0;
  uint32_t taken_ = 0;
  uint32_t taken_as_told_ = 0;

  Clock::time_point probed_;
  // For how long the peer was probed while connecting, with no sign of it or its kernel.
  Clock::duration unanswered_{};
  std::optional<Knock> knock_;
  Clock::time_point knocked_;
};

}  // namespace osc::transport::verbs
