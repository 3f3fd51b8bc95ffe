#include "transport/verbs/connection.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "transport/error.h"

namespace osc::transport::verbs {
namespace {

using std::chrono::milliseconds;

constexpr uint32_t kStreamDepth = 128;
constexpr uint32_t kTransferDepth = 256;
constexpr Clock::duration kFirstGreetingInterval = milliseconds(20);
constexpr Clock::duration kLongestGreetingInterval = milliseconds(500);
// Silence for this long makes it worth asking the peer's kernel.
constexpr Clock::duration kSuspicious = milliseconds(50);
constexpr Clock::duration kKnockInterval = milliseconds(500);
// A longer gap between probes is time in which this process was not listening.
constexpr Clock::duration kLongestProbeGap = milliseconds(1000);

constexpr char kNoPathAdvice[] =
    "; if it is running, choose ports that reach each other with OSC_VERBS_DEVICES, or set "
    "OSC_TRANSPORT=shm,tcp";

bool SpeakAlike(const PortAddress& a, const PortAddress& b) {
  return a.gid_type == b.gid_type && IsIpv4(a.gid) == IsIpv4(b.gid);
}

std::string Kind(const PortAddress& port) {
  return absl::StrCat(LinkName(port.gid_type), IsIpv4(port.gid) ? " on IPv4" : "");
}

// Both ends come to the same answer.
bool ShareRail(const Card& a, const Card& b, size_t rail) {
  return rail < a.rails && rail < b.rails && SpeakAlike(a.ports[rail], b.ports[rail]) &&
         (rail == 0 || a.ports[rail].subnet == b.ports[rail].subnet ||
          (a.ports_are_listed != 0 && b.ports_are_listed != 0));
}

absl::Status Gone(const std::string& why) { return Error(ErrorClass::kProcAborted, why); }

}  // namespace

absl::Status CheckCompatible(const Card& own, const Card& theirs) {
  if (ShareRail(own, theirs, 0)) return absl::OkStatus();
  return Error(ErrorClass::kOther,
               absl::StrCat("its port is ", Kind(theirs.ports[0]), " and this rank's is ",
                            Kind(own.ports[0]),
                            "; choose others with OSC_VERBS_DEVICES or OSC_VERBS_GID_INDEX"));
}

Connection::Lane::Lane(Connection& connection, size_t rail)
    : rail(rail),
      remote(connection.card_.ports[rail]),
      max_message(std::min(remote.max_message, connection.station_.card().ports[rail].max_message)),
      queue(*connection.station_.rails()[rail], [this, &connection](const absl::Status& why) {
        connection.OnLaneFailure(*this, why);
      }) {}

Connection::Connection(Station& station, Owner& owner, PeerIndex peer, const Card& card)
    : station_(station),
      owner_(owner),
      peer_(peer),
      card_(card),
      stream_(*station.rails()[0], [this](const absl::Status& why) {
        Fail(why.ok() ? Error(ErrorClass::kOther, "its adapter refused the stream") : why);
      }) {
  for (size_t rail = 0; rail < kMaxRails; ++rail) {
    if (ShareRail(station.card(), card, rail)) lanes_.emplace_back(*this, rail);
  }
}

void Connection::Open() {
  if (opened_) [[likely]]
    return;
  FailUnless(MakePairs());
  StartGreeting();
}

absl::Status Connection::MakePairs() {
  if (std::exchange(opened_, true)) return absl::OkStatus();
  for (Lane& lane : lanes_) OSC_RETURN_IF_ERROR(Renew(lane));
  if (peer_ == kSelf) return absl::OkStatus();
  OSC_ASSIGN_OR_RETURN(path_, station_.main_adapter().NewPath(card_.ports[0]));
  OSC_ASSIGN_OR_RETURN(QueuePair pair, station_.NewReceivingPair(IBV_QPT_RC, kStreamDepth));
  owner_.OnStreamPair(*this, pair.number());
  stream_.Adopt(std::move(pair));
  return absl::OkStatus();
}

absl::Status Connection::Renew(Lane& lane) {
  Adapter& adapter = lane.queue.rail().adapter();
  OSC_ASSIGN_OR_RETURN(QueuePair pair, adapter.NewPair(IBV_QPT_RC, kTransferDepth));
  if (peer_ == kSelf) OSC_RETURN_IF_ERROR(adapter.Join(pair, lane.remote, pair.number()));
  lane.queue.Adopt(std::move(pair));
  ++lane.generation;
  if (peer_ == kSelf) lane.queue.Start();
  return absl::OkStatus();
}

bool Connection::connecting() const {
  return opened_ && failure_.ok() && peer_ != kSelf &&
         (!stream_.started() ||
          std::ranges::any_of(lanes_, [](const Lane& lane) { return !lane.queue.started(); }));
}

void Connection::StartGreeting() {
  if (!connecting()) return;
  greeting_interval_ = kFirstGreetingInterval;
  Greet();
  owner_.OnConnecting(*this);
}

void Connection::Greet() {
  Tell(Greeting::kWantsReply);
  next_greeting_ = Clock::now() + greeting_interval_;
  greeting_interval_ = std::min(2 * greeting_interval_, kLongestGreetingInterval);
}

void Connection::Tell(uint32_t flags) {
  Greeting greeting = {.secret_of_receiver = card_.secret,
                       .from = station_.self(),
                       .flags = joined_ ? flags | Greeting::kJoined : flags,
                       .messages = sent_,
                       .stream_pair = stream_pair()};
  for (const Lane& lane : lanes_) {
    greeting.outgoing[lane.rail] = {lane.queue.pair().number(), lane.generation};
    greeting.incoming[lane.rail] = {lane.incoming.number(), lane.incoming_generation};
  }
  FailUnless(station_.Greet(path_.get(), card_.datagram_pair, greeting));
}

void Connection::OnGreeting(const Greeting& greeting) {
  if (!failure_.ok()) return;
  unanswered_ = {};
  if ((greeting.flags & Greeting::kFarewell) != 0) {
    // If it has overtaken the stream, a probe will find the peer gone.
    if (greeting.messages == taken_) Fail(Gone("it closed its verbs connection"));
    return;
  }
  const bool was_opened = opened_;
  FailUnless(Accept(greeting));
  if (!was_opened) {
    StartGreeting();
  } else if (failure_.ok() && (greeting.flags & Greeting::kWantsReply) != 0) {
    Tell(connecting() ? uint32_t{Greeting::kWantsReply} : 0);
  }
}

absl::Status Connection::Accept(const Greeting& greeting) {
  OSC_RETURN_IF_ERROR(MakePairs());
  if (!std::exchange(joined_, true)) {
    OSC_RETURN_IF_ERROR(station_.main_adapter().Join(stream_.pair(), card_.ports[0],
                                                     static_cast<uint32_t>(greeting.stream_pair)));
  }
  if ((greeting.flags & Greeting::kJoined) != 0) stream_.Start();
  for (Lane& lane : lanes_) {
    Adapter& adapter = lane.queue.rail().adapter();
    if (const Greeting::Pair& theirs = greeting.outgoing[lane.rail];
        theirs.generation > lane.incoming_generation) {
      OSC_ASSIGN_OR_RETURN(lane.incoming, adapter.NewPair(IBV_QPT_RC, /*depth=*/1));
      OSC_RETURN_IF_ERROR(adapter.Join(lane.incoming, lane.remote, theirs.number));
      lane.incoming_generation = theirs.generation;
    }
    if (const Greeting::Pair& theirs = greeting.incoming[lane.rail];
        theirs.generation == lane.generation && !lane.queue.started()) {
      OSC_RETURN_IF_ERROR(adapter.Join(lane.queue.pair(), lane.remote, theirs.number));
      lane.queue.Start();
    }
  }
  return absl::OkStatus();
}

void Connection::OnLaneFailure(Lane& lane, const absl::Status& why) {
  FailUnless(why.ok() ? Renew(lane) : why);
  StartGreeting();
}

size_t Connection::Send(std::span<const iovec> parts) {
  Open();
  size_t size = 0;
  for (const iovec& part : parts) size += part.iov_len;
  size_t done = 0;
  size_t used_of_part = 0;
  while (done < size && sent_ - taken_by_peer_ < card_.window) {
    const auto length = static_cast<uint32_t>(std::min<size_t>(size - done, kBufferSize));
    std::byte* to = stream_.AddMessage(IBV_WR_SEND_WITH_IMM, length);
    if (to == nullptr) break;
    stream_.last().immediate = taken_as_told_ = taken_;
    for (size_t left = length; left != 0;) {
      const size_t piece = std::min(left, parts[0].iov_len - used_of_part);
      to = std::copy_n(static_cast<const std::byte*>(parts[0].iov_base) + used_of_part, piece, to);
      left -= piece;
      used_of_part += piece;
      if (used_of_part != parts[0].iov_len) continue;
      parts = parts.subspan(1);
      used_of_part = 0;
    }
    done += length;
    ++sent_;
  }
  stream_.Post();
  return done;
}

void Connection::OnMessage(const ibv_wc& arrival) {
  taken_by_peer_ = arrival.imm_data;
  // An empty message only returns credit, and costs none.
  if (arrival.byte_len != 0) ++taken_;
  if (!failure_.ok()) return;
  // The greeting that says so may have been lost.
  if (!stream_.started()) stream_.Start();
  if (taken_ - taken_as_told_ < station_.card().window / 2) return;
  stream_.Add(IBV_WR_SEND_WITH_IMM, 0).immediate = taken_as_told_ = taken_;
}

void Connection::Probe() {
  Open();
  if (!failure_.ok()) return;
  const Clock::time_point now = Clock::now();
  const Clock::duration gap = now - std::exchange(probed_, now);
  const Clock::duration silence = MeasureSilence(gap < kLongestProbeGap ? gap : kSuspicious / 2);
  if (silence >= station_.timeout()) {
    return Fail(Gone(absl::StrCat("its adapter has not answered for ", station_.timeout().count(),
                                  " s (OSC_VERBS_TIMEOUT)", joined_ ? "" : kNoPathAdvice)));
  }
  AskWitness(now, silence);
  // An idle pair hears nothing of a death, but an adapter answers a write for a stopped process.
  WorkQueue& queue = lanes_[0].queue;
  if (!queue.started() || !queue.idle()) return;
  queue.Add(IBV_WR_RDMA_WRITE, 0);
  queue.Post();
}

Clock::duration Connection::MeasureSilence(Clock::duration elapsed) {
  unanswered_ = connecting() ? unanswered_ + elapsed : Clock::duration();
  Clock::duration longest = unanswered_;
  for (Lane& lane : lanes_) {
    const WorkQueue& queue = lane.queue;
    const bool moved = std::exchange(lane.finished_at_probe, queue.finished()) != queue.finished();
    const bool answers = moved || queue.idle() || !queue.started();
    lane.silence = answers ? Clock::duration() : lane.silence + elapsed;
    longest = std::max(longest, lane.silence);
  }
  return longest;
}

void Connection::AskWitness(Clock::time_point now, Clock::duration silence) {
  if (silence < kSuspicious) return knock_.reset();
  // A knock may be lost, or only slow.
  if (now - knocked_ >= (knock_ ? std::max(kKnockInterval, silence / 2) : kKnockInterval)) {
    knock_.emplace(station_.card().door, card_.door);
    knocked_ = now;
  }
  const Knock::Answer answer = knock_ ? knock_->Poll() : Knock::Answer::kNotYet;
  if (answer != Knock::Answer::kNotYet) knock_.reset();
  if (answer == Knock::Answer::kAlive) unanswered_ = {};
  if (answer == Knock::Answer::kGone) Fail(Gone("its host says that it has ended"));
}

void Connection::FailUnless(const absl::Status& status) {
  if (!status.ok()) Fail(status);
}

void Connection::Fail(const absl::Status& why) {
  if (!failure_.ok()) return;
  failure_ = why;
  opened_ = true;
  knock_.reset();
  stream_.Abort(why, /*close=*/false);
  for (Lane& lane : lanes_) {
    lane.queue.Abort(why, /*close=*/true);
    lane.incoming = {};
  }
  station_.NoteNews();
  owner_.OnFailure(*this);
}

bool Connection::Drained() {
  if (!stream_.ends_signalled()) stream_.Add(IBV_WR_RDMA_WRITE, 0);
  stream_.Post();
  return stream_.idle();
}

void Connection::SayFarewell() {
  if (joined_ && failure_.ok()) Tell(Greeting::kFarewell);
}

}  // namespace osc::transport::verbs
