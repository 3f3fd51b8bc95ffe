// The transport between processes of one host. Each process owns a file of rings, in which every
// peer that sends to it claims one, and a pipe that wakes it.
#include <fcntl.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <memory>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/functional/function_ref.h"
#include "absl/strings/str_cat.h"
#include "transport/cpu.h"
#include "transport/error.h"
#include "transport/settings.h"
#include "transport/shm/heap.h"
#include "transport/shm/memfd.h"
#include "transport/shm/regions.h"
#include "transport/shm/ring.h"
#include "transport/transport.h"
#include "transport/wire.h"

namespace osc::transport::shm {
namespace {

// Sizes are multiples of the largest page that Linux uses.
constexpr size_t kLobbySize = size_t{64} * 1024;
constexpr uint32_t kMaxRings = 2048;
// The first peers get large rings, for bandwidth; the rest small ones, to bound memory.
constexpr uint32_t kLargeRings = 4;
constexpr size_t kLargeRingSize = size_t{320} * 1024;
constexpr size_t kSmallRingSize = size_t{64} * 1024;

constexpr size_t RingSize(uint32_t ring) {
  return ring < kLargeRings ? kLargeRingSize : kSmallRingSize;
}

constexpr size_t RingOffset(uint32_t ring) {
  const uint32_t large = std::min(ring, kLargeRings);
  return kLobbySize + large * kLargeRingSize + (ring - large) * kSmallRingSize;
}

// The start of a process's file of rings. All accesses are sequentially consistent, since each side
// stores one word and then looks at another. A sender may die between any two of them.
struct Lobby {
  // The number of the owner's present sleep, or zero. A sender clears it after writing to the pipe.
  alignas(kCacheLine) std::atomic<uint64_t> asleep;
  alignas(kCacheLine) std::atomic<uint32_t> rings_claimed;
  // Raised after a ring has been opened, so that the owner need not watch unopened ones.
  std::atomic<uint32_t> rings_opened;
  std::array<std::atomic<bool>, kMaxRings> open;
};

Lobby& LobbyIn(const Mapping& mapping) { return *reinterpret_cast<Lobby*>(mapping.data()); }

struct Card {
  FileName rings;
  FileName heap;
  FileName pipe;
  uint64_t id_address;
};

struct Peer {
  Card card;
  PeerMemory memory;
  // These appear on first use.
  Mapping lobby = {};
  Mapping ring_memory = {};
  RingWriter ring = {};
  Descriptor pipe = {};
  bool gone = false;
};

class ShmTransport final : public Transport {
 public:
  ShmTransport(const Identity& self, Descriptor heap_file)
      : self_(self), heap_(std::move(heap_file)) {}
  // Keeps a dying process's memory from being taken for a living peer's.
  ~ShmTransport() override { id_.store(0); }

  static absl::StatusOr<std::unique_ptr<Transport>> Open(const Identity& self) {
    const std::string direct = SettingValue("OSC_SHM_DIRECT");
    if (direct != "0" && direct != "1") return BadSetting("OSC_SHM_DIRECT", "0 or 1");
    OSC_ASSIGN_OR_RETURN(Descriptor heap_file, MakeFile("osc-heap"));
    OSC_ASSIGN_OR_RETURN(const FileName heap_name, FileName::Of(heap_file));
    auto shm = std::make_unique<ShmTransport>(self, std::move(heap_file));
    shm->card_.heap = heap_name;
    shm->card_.id_address = direct == "1" ? reinterpret_cast<uintptr_t>(&shm->id_) : 0;

    OSC_ASSIGN_OR_RETURN(shm->rings_file_, MakeFile("osc-rings"));
    OSC_ASSIGN_OR_RETURN(shm->card_.rings, FileName::Of(shm->rings_file_));
    OSC_RETURN_IF_ERROR(Back(shm->rings_file_, 0, sizeof(Lobby)));
    OSC_ASSIGN_OR_RETURN(shm->rings_, Mapping::Of(shm->rings_file_, 0, RingOffset(kMaxRings)));

    std::array<int, 2> ends{};
    if (pipe2(ends.data(), O_CLOEXEC | O_NONBLOCK) != 0) return SystemError("pipe2");
    shm->pipe_ = Descriptor(ends[0]);
    shm->pipe_writer_ = Descriptor(ends[1]);
    OSC_ASSIGN_OR_RETURN(shm->card_.pipe, FileName::Of(shm->pipe_));
    shm->spare_ = SpareDescriptor();
    return shm;
  }

  absl::StatusOr<std::string> Address(bool /*beyond_loopback*/) override {
    return Writer().Add(card_).bytes();
  }

  absl::Status AddPeer(PeerIndex index, const Identity& identity,
                       const std::string& address) override {
    if (identity.host != self_.host) return Error(ErrorClass::kOther, "it is on another host");
    if (index_of_.size() == kMaxRings) {
      return Error(ErrorClass::kOther, absl::StrCat("more than ", kMaxRings, " peers on a host"));
    }
    const auto card = Reader(address).Take<Card>();
    if (!card.rings.Exists()) return SystemError("cannot see its descriptors under /proc");
    if (index >= peers_.size()) peers_.resize(index + 1);
    const uint64_t id_address = card_.id_address != 0 ? card.id_address : 0;
    peers_[index] = std::make_unique<Peer>(Peer{card, {card.heap, identity.id, id_address}});
    index_of_[identity.id] = index;
    return absl::OkStatus();
  }

  absl::StatusOr<size_t> Send(PeerIndex index, std::span<const iovec> parts) override {
    Peer& peer = *peers_[index];
    if (!peer.ring) [[unlikely]] {
      if (!Survive(ClaimRing(peer))) return Fate(peer);
    }
    const size_t written = peer.ring.Write(parts);
    if (written != 0) Wake(peer);
    return written;
  }

  size_t batch_size() const override { return 4096; }

  bool Poll(Inbox& inbox) override {
    if (LobbyIn(rings_).rings_opened.load() != rings_greeted_) [[unlikely]]
      GreetSenders();
    bool worked = false;
    for (Sender& sender : senders_) {
      if (!sender.ring.Ready()) continue;
      worked = true;
      Drain(sender, inbox);
    }
    if (!newly_gone_.empty()) [[unlikely]] {
      ReportGone(inbox);
      worked = true;
    }
    return worked;
  }

  int descriptor() const override { return pipe_.get(); }

  bool Arm() override {
    Lobby& lobby = LobbyIn(rings_);
    lobby.asleep.store(++sleeps_);
    return lobby.rings_opened.load() == rings_greeted_ && newly_gone_.empty() &&
           std::none_of(senders_.begin(), senders_.end(),
                        [](const Sender& sender) { return sender.ring.Ready(); });
  }

  void Disarm() override {
    LobbyIn(rings_).asleep.store(0);
    std::array<char, 64> knocks{};
    [[maybe_unused]] const ssize_t count = read(pipe_.get(), knocks.data(), knocks.size());
  }

  void Probe(PeerIndex index) override {
    Peer& peer = *peers_[index];
    if (peer.gone || (breakdown_.ok() && peer.card.rings.Exists())) return;
    peer.gone = true;
    newly_gone_.push_back(index);
  }

  void LeaveToParent() override {
    heap_.LeaveToParent();
    for (Descriptor* each : {&rings_file_, &pipe_, &pipe_writer_, &spare_}) *each = {};
    for (const auto& peer : peers_) {
      if (peer != nullptr) peer->pipe = {};
    }
  }

  absl::StatusOr<std::unique_ptr<LocalRegion>> Allocate(size_t size) override {
    OSC_ASSIGN_OR_RETURN(const std::span<std::byte> pages, heap_.Allocate(size));
    return MakeLocalRegion(heap_, pages, /*owned=*/true);
  }

  absl::StatusOr<std::unique_ptr<LocalRegion>> Expose(std::span<std::byte> memory) override {
    return MakeLocalRegion(heap_, memory, /*owned=*/false);
  }

  absl::StatusOr<std::unique_ptr<RemoteRegion>> Attach(PeerIndex index,
                                                       const std::string& key) override {
    return peers_[index]->memory.Attach(key);
  }

 private:
  struct Sender {
    PeerIndex index;
    RingReader ring;
  };

  // Opens a peer's file for a moment, which works even if the process is out of descriptors.
  absl::Status With(const FileName& name, absl::FunctionRef<absl::Status(const Descriptor&)> use) {
    absl::StatusOr<Descriptor> file = name.Open();
    if (!file.ok()) {
      spare_ = {};
      file = name.Open();
    }
    absl::Status status = file.ok() ? use(*file) : file.status();
    file = Descriptor();
    if (!spare_) spare_ = SpareDescriptor();
    return status;
  }

  // A peer that this process cannot answer would wait for ever. With no way to tell it alone, the
  // transport withdraws its rings, which all peers notice.
  bool Survive(const absl::Status& status) {
    if (!status.ok() && ErrorClassOf(status) != ErrorClass::kProcAborted && breakdown_.ok()) {
      breakdown_ = WithContext("shm has failed in this process", status);
      rings_file_ = {};
    }
    return status.ok();
  }

  // Why a peer whose rings are out of reach is so.
  absl::Status Fate(const Peer& peer) const {
    if (!breakdown_.ok()) return breakdown_;
    return peer.card.pipe.Exists()
               ? Error(ErrorClass::kNoMem, "it ran out of memory or descriptors for shm")
               : Error(ErrorClass::kProcAborted, "its process has left the job");
  }

  // Opens the way to wake the peer.
  absl::Status Approach(Peer& peer) {
    if (peer.lobby.data() != nullptr) return absl::OkStatus();
    // Open for reading too, so that a write after the peer's death raises no SIGPIPE.
    if (auto pipe = peer.card.pipe.Open(); pipe.ok()) peer.pipe = *std::move(pipe);
    return With(peer.card.rings, [&](const Descriptor& file) -> absl::Status {
      OSC_ASSIGN_OR_RETURN(peer.lobby, Mapping::Of(file, 0, sizeof(Lobby)));
      return absl::OkStatus();
    });
  }

  absl::Status ClaimRing(Peer& peer) {
    OSC_RETURN_IF_ERROR(breakdown_);
    OSC_RETURN_IF_ERROR(Approach(peer));
    return With(peer.card.rings, [&](const Descriptor& file) { return ClaimRingIn(file, peer); });
  }

  absl::Status ClaimRingIn(const Descriptor& file, Peer& peer) const {
    Lobby& lobby = LobbyIn(peer.lobby);
    const uint32_t ring = lobby.rings_claimed.fetch_add(1);
    if (ring >= kMaxRings) return Error(ErrorClass::kOther, "it has no ring left");
    OSC_RETURN_IF_ERROR(Back(file, RingOffset(ring), RingSize(ring)));
    OSC_ASSIGN_OR_RETURN(peer.ring_memory, Mapping::Of(file, RingOffset(ring), RingSize(ring)));
    peer.ring = RingWriter({peer.ring_memory.data(), RingSize(ring)}, self_.id);
    lobby.open[ring].store(true);
    lobby.rings_opened.fetch_add(1);
    return absl::OkStatus();
  }

  void Wake(const Peer& peer) {
    // Pairs with Arm: the peer sees what was written, or this sees that it sleeps.
    FullFence();
    std::atomic<uint64_t>& asleep = LobbyIn(peer.lobby).asleep;
    uint64_t sleep = asleep.load();
    if (sleep == 0) return;
    Survive(peer.pipe ? Knock(peer.pipe) : With(peer.card.pipe, &Knock));
    // Only now, or a death in between would leave the peer asleep with no one to wake it.
    asleep.compare_exchange_strong(sleep, 0);
  }

  static absl::Status Knock(const Descriptor& pipe) {
    // A full pipe wakes its reader too.
    [[maybe_unused]] const ssize_t count = write(pipe.get(), "", 1);
    return absl::OkStatus();
  }

  void GreetSenders() {
    Lobby& lobby = LobbyIn(rings_);
    rings_greeted_ = lobby.rings_opened.load();
    for (uint32_t ring = 0; ring < std::min(lobby.rings_claimed.load(), kMaxRings); ++ring) {
      if (!lobby.open[ring].exchange(false)) continue;
      const RingReader reader({rings_.data() + RingOffset(ring), RingSize(ring)});
      senders_.push_back({index_of_.at(reader.writer()), reader});
    }
  }

  void Drain(Sender& sender, Inbox& inbox) {
    const auto deliver = [&](std::span<const std::byte> bytes) {
      inbox.Receive(sender.index, bytes);
    };
    Peer& peer = *peers_[sender.index];
    if (sender.ring.Read(deliver) && Survive(Approach(peer))) Wake(peer);
  }

  void ReportGone(Inbox& inbox) {
    GreetSenders();
    for (const PeerIndex index : std::exchange(newly_gone_, {})) {
      for (Sender& sender : senders_) {
        while (sender.index == index && sender.ring.Ready()) Drain(sender, inbox);
      }
      inbox.Lost(index, Fate(*peers_[index]));
    }
  }

  const Identity self_;
  std::atomic<PeerId> id_ = self_.id;
  Heap heap_;
  Card card_{};
  Descriptor rings_file_;
  Mapping rings_;
  Descriptor pipe_;
  // Without a writer of its own, the pipe would read as closed whenever a peer leaves.
  Descriptor pipe_writer_;
  Descriptor spare_;
  absl::Status breakdown_;
  uint64_t sleeps_ = 0;
  // Not the number of senders: one may die between opening its ring and counting it.
  uint32_t rings_greeted_ = 0;
  std::vector<std::unique_ptr<Peer>> peers_;
  absl::flat_hash_map<PeerId, PeerIndex> index_of_;
  std::vector<Sender> senders_;
  std::vector<PeerIndex> newly_gone_;
};

[[maybe_unused]] const bool kRegistered =
    Register({.name = "shm", .priority = 100, .open = &ShmTransport::Open});

}  // namespace
}  // namespace osc::transport::shm
