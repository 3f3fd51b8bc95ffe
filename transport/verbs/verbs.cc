// The "verbs" transport: InfiniBand and RoCE through libibverbs.
#include <poll.h>
#include <sys/epoll.h>
#include <sys/timerfd.h>

#include <algorithm>
#include <cstdio>

#include "absl/container/flat_hash_map.h"
#include "transport/descriptor.h"
#include "transport/error.h"
#include "transport/transport.h"
#include "transport/verbs/connection.h"
#include "transport/verbs/region.h"
#include "transport/verbs/station.h"
#include "transport/wire.h"

namespace osc::transport::verbs {
namespace {

constexpr Clock::time_point kNever = Clock::time_point::max();
constexpr int kLingerMilliseconds = 10;

class Discard final : public Inbox {
 public:
  void Receive(PeerIndex /*peer*/, std::span<const std::byte> /*bytes*/) override {}
  std::span<std::byte> Landing(PeerIndex /*peer*/) override { return {}; }
  void Landed(PeerIndex /*peer*/, size_t /*size*/) override {}
  void Lost(PeerIndex /*peer*/, const absl::Status& /*why*/) override {}
};

class VerbsTransport final : public Transport, private Connection::Owner {
 public:
  explicit VerbsTransport(std::unique_ptr<Station> station) : station_(std::move(station)) {}

  ~VerbsTransport() override {
    const Clock::time_point deadline = Clock::now() + station_->timeout();
    LingerUntil(deadline, [&] {
      bool drained = true;
      ForEachConnection([&](Connection& connection) {
        if (connection.Drained()) return;
        connection.Probe();
        drained = false;
      });
      return drained;
    });
    ForEachConnection([&](Connection& connection) {
      station_->Progress();
      connection.SayFarewell();
    });
    LingerUntil(deadline, [&] { return station_->greetings_have_left(); });
    station_->StopGreeting();
  }

  absl::Status WatchDescriptors() {
    epoll_ = Descriptor(epoll_create1(EPOLL_CLOEXEC));
    timer_ = Descriptor(timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC | TFD_NONBLOCK));
    if (!epoll_ || !timer_) return SystemError("verbs needs more descriptors");
    std::vector<int> watched = {timer_.get(), station_->arrivals().descriptor()};
    for (const auto& rail : station_->rails()) {
      watched.push_back(rail->adapter().completions().descriptor());
    }
    for (const int fd : watched) {
      epoll_event event = {.events = EPOLLIN, .data = {}};
      if (epoll_ctl(epoll_.get(), EPOLL_CTL_ADD, fd, &event) != 0) return SystemError("epoll_ctl");
    }
    return absl::OkStatus();
  }

  absl::StatusOr<std::string> Address(bool /*beyond_loopback*/) override {
    const Card& card = station_->card();
    return Writer().Add(card).bytes().substr(0, CardSize(card.rails));
  }

  absl::Status AddPeer(PeerIndex peer, const Identity& identity,
                       const std::string& address) override {
    const Card card = Parse(address);
    if (card.protocol != kProtocol || card.rails == 0 || card.rails > kMaxRails ||
        address.size() != CardSize(card.rails) || card.door.size > card.door.bytes.size()) {
      return Error(ErrorClass::kOther, "its verbs address is malformed, or of another version");
    }
    OSC_RETURN_IF_ERROR(CheckCompatible(station_->card(), card));
    if (peer >= peers_.size()) peers_.resize(peer + size_t{1});
    peers_[peer].address = address;
    index_of_[identity.id] = peer;
    return absl::OkStatus();
  }

  absl::StatusOr<size_t> Send(PeerIndex peer, std::span<const iovec> parts) override {
    Connection& connection = ConnectionTo(peer);
    if (connection.failure().ok()) [[likely]]
      return connection.Send(parts);
    // What the peer sent before it went may still be undelivered, so Poll reports the loss first.
    if (std::ranges::contains(failed_, &connection)) return 0;
    return connection.failure();
  }

  bool Poll(Inbox& inbox) override {
    station_->Progress();
    const std::span<const ibv_wc> arrivals = station_->arrivals().Take();
    if (!arrivals.empty()) {
      for (const ibv_wc& arrival : arrivals) Deliver(arrival, inbox);
      if (const absl::Status status = station_->Recycle(arrivals); !status.ok()) {
        ForEachConnection([&](Connection& connection) { connection.Fail(status); });
      }
      // Sends the credit that is due, and what waited for a connection.
      station_->Progress();
      station_->NoteNews();
    } else if (!failed_.empty()) [[unlikely]] {
      ReportLosses(inbox);
    }
    if (timer_due_ != kNever) [[unlikely]]
      GreetAgain();
    return station_->TakeNews();
  }

  int descriptor() const override { return epoll_.get(); }

  bool Arm() override {
    bool quiet = station_->arrivals().Arm();
    for (const auto& rail : station_->rails()) quiet = rail->Arm() && quiet;
    return quiet && failed_.empty() && !station_->has_news();
  }

  void Disarm() override {
    station_->arrivals().Disarm();
    for (const auto& rail : station_->rails()) rail->adapter().completions().Disarm();
  }

  void Probe(PeerIndex peer) override { ConnectionTo(peer).Probe(); }

  void LeaveToParent() override {
    epoll_ = {};
    timer_ = {};
    ForEachConnection([](Connection& connection) { connection.StopKnocking(); });
    station_->LeaveToParent();
  }

  absl::StatusOr<std::unique_ptr<LocalRegion>> Expose(std::span<std::byte> memory) override {
    if (memory.empty()) return nullptr;
    auto region = ExposeRegion(*station_, memory);
    if (region.ok()) return region;
    // The stream reaches any memory, such as a read-only or file mapping that cannot be pinned.
    if (ErrorClassOf(region.status()) == ErrorClass::kNoMem && !std::exchange(warned_, true)) {
      std::fprintf(stderr, "osc: verbs will copy instead of using RDMA: %s\n",
                   std::string(region.status().message()).c_str());
    }
    return nullptr;
  }

  bool has_atomics() const override {
    return station_->main_adapter().port().device.atomic_cap != IBV_ATOMIC_NONE;
  }

  absl::StatusOr<std::unique_ptr<RemoteRegion>> Attach(PeerIndex peer,
                                                       const std::string& key) override {
    return AttachRegion([this, peer]() -> Connection& { return ConnectionTo(peer); }, key);
  }

 private:
  struct Peer {
    std::string address;
    std::unique_ptr<Connection> connection;
  };

  static size_t CardSize(size_t rails) {
    return offsetof(Card, ports) + rails * sizeof(PortAddress);
  }

  static Card Parse(std::string address) {
    address.resize(sizeof(Card));
    return Reader(address).Take<Card>();
  }

  Connection& ConnectionTo(PeerIndex index) {
    Peer& peer = index == kSelf ? self_ : peers_[index];
    if (peer.connection == nullptr) [[unlikely]] {
      Owner& owner = *this;
      peer.connection = std::make_unique<Connection>(
          *station_, owner, index, index == kSelf ? station_->card() : Parse(peer.address));
    }
    return *peer.connection;
  }

  template <typename Visit>
  void ForEachConnection(Visit visit) {
    for (const Peer& peer : peers_) {
      if (peer.connection != nullptr) visit(*peer.connection);
    }
  }

  void Deliver(const ibv_wc& arrival, Inbox& inbox) {
    const bool intact = arrival.status == IBV_WC_SUCCESS;
    if (const auto found = by_stream_pair_.find(arrival.qp_num); found != by_stream_pair_.end()) {
      Connection& connection = *found->second;
      if (!intact) {
        return connection.Fail(Error(ErrorClass::kOther, std::string("a receive failed: ") +
                                                             Ibv().wc_status_str(arrival.status)));
      }
      connection.OnMessage(arrival);
      if (arrival.byte_len != 0) inbox.Receive(connection.peer(), station_->BytesOf(arrival));
    } else if (const auto greeting = intact ? station_->GreetingIn(arrival) : std::nullopt) {
      const auto sender = index_of_.find(greeting->from);
      if (sender != index_of_.end()) ConnectionTo(sender->second).OnGreeting(*greeting);
    }
  }

  void ReportLosses(Inbox& inbox) {
    for (Connection* connection : std::exchange(failed_, {})) {
      by_stream_pair_.erase(connection->stream_pair());
      connection->CloseStream();
      inbox.Lost(connection->peer(), connection->failure());
    }
    station_->NoteNews();
  }

  void OnStreamPair(Connection& connection, uint32_t number) override {
    by_stream_pair_[number] = &connection;
  }

  void OnConnecting(Connection& connection) override {
    if (!std::ranges::contains(connecting_, &connection)) connecting_.push_back(&connection);
    if (connection.next_greeting() < timer_due_) SetTimer(connection.next_greeting());
  }

  void OnFailure(Connection& connection) override {
    if (connection.peer() != kSelf) failed_.push_back(&connection);
  }

  void GreetAgain() {
    while (!connecting_.empty() && !connecting_.back()->connecting()) connecting_.pop_back();
    const Clock::time_point now = Clock::now();
    if (now < timer_due_ && !connecting_.empty()) return;
    std::erase_if(connecting_, [](const Connection* each) { return !each->connecting(); });
    Clock::time_point next = kNever;
    for (Connection* connection : connecting_) {
      if (connection->next_greeting() <= now) connection->Greet();
      next = std::min(next, connection->next_greeting());
    }
    SetTimer(next);
  }

  // Setting the timer also makes its descriptor unreadable.
  void SetTimer(Clock::time_point due) {
    timer_due_ = due;
    itimerspec setting{};
    if (due != kNever) {
      const auto nanoseconds = std::chrono::nanoseconds(due.time_since_epoch()).count();
      setting.it_value = {nanoseconds / std::nano::den, nanoseconds % std::nano::den};
    }
    timerfd_settime(timer_.get(), TFD_TIMER_ABSTIME, &setting, nullptr);
  }

  // Keeps taking messages, since a peer may be lingering for this process in turn.
  template <typename Done>
  void LingerUntil(Clock::time_point deadline, Done done) {
    Discard discard;
    while (!done() && Clock::now() < deadline) {
      if (Poll(discard)) continue;
      pollfd wake = {.fd = descriptor(), .events = POLLIN, .revents = 0};
      if (Arm()) poll(&wake, 1, kLingerMilliseconds);
      Disarm();
    }
  }

  std::unique_ptr<Station> station_;
  Descriptor epoll_;
  Descriptor timer_;
  Clock::time_point timer_due_ = kNever;
  std::vector<Peer> peers_;
  Peer self_;
  absl::flat_hash_map<PeerId, PeerIndex> index_of_;
  absl::flat_hash_map<uint32_t, Connection*> by_stream_pair_;
  std::vector<Connection*> connecting_;
  // Those whose loss the inbox has yet to hear of.
  std::vector<Connection*> failed_;
  bool warned_ = false;
};

absl::StatusOr<std::unique_ptr<Transport>> Open(const Identity& self) {
  OSC_ASSIGN_OR_RETURN(std::unique_ptr<Station> station, Station::Open(self.id));
  auto transport = std::make_unique<VerbsTransport>(std::move(station));
  OSC_RETURN_IF_ERROR(transport->WatchDescriptors());
  return transport;
}

const bool kRegistered = Register({.name = "verbs", .priority = 50, .open = &Open});

}  // namespace
}  // namespace osc::transport::verbs
