// What a transport provides: an ordered byte stream to each peer and, optionally, direct access to
// memory. It knows nothing of windows, epochs or operators. To add one, from anywhere:
//
//   const bool kRegistered = osc::transport::Register({.name = "mine", .priority = 30,
//                                                      .open = &OpenMine});
//
// The engine calls a transport and its regions from one thread at a time, under its lock, so no
// method may block on a peer.
#pragma once

#include <sys/uio.h>

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"

namespace osc::transport {

// A process's random name, unique in the job.
using PeerId = uint64_t;

// Peers are numbered 0, 1, ... in the order that this process met them. It is not its own peer.
using PeerIndex = uint32_t;

// Stands for this process. Only Attach takes it, on a transport that has atomics.
inline constexpr PeerIndex kSelf = UINT32_MAX;

struct Identity {
  PeerId id = 0;
  // Equal for processes that may share memory. OSC_HOST splits a machine into pretend hosts.
  uint64_t host = 0;
  // Equal for processes that reach each other over loopback.
  uint64_t network = 0;
};

// Takes what arrives. Its methods may be called from Transport::Poll only, and never call back
// into the transport.
class Inbox {
 public:
  // The next bytes of the peer's stream, split anywhere. All are consumed.
  virtual void Receive(PeerIndex peer, std::span<const std::byte> bytes) = 0;

  // Where the next bytes of the stream are bound, if they are a large payload; else empty. A
  // transport may save a copy by reading into its start and calling Landed in place of Receive.
  virtual std::span<std::byte> Landing(PeerIndex peer) = 0;
  virtual void Landed(PeerIndex peer, size_t size) = 0;

  // The peer's stream has ended, after all of it that arrived was delivered.
  virtual void Lost(PeerIndex peer, const absl::Status& why) = 0;

 protected:
  ~Inbox() = default;
};

// Memory of this process that peers can attach. Destroying it withdraws it.
class LocalRegion {
 public:
  virtual ~LocalRegion() = default;
  virtual std::byte* data() const = 0;
  // What a peer passes to Attach.
  virtual std::string key() const = 0;
};

// A peer's region. Either it is mapped, or Put and Get reach it without the peer's CPU.
class RemoteRegion {
 public:
  virtual ~RemoteRegion() = default;

  virtual std::byte* mapped() const { return nullptr; }

  // The size from which a contiguous Put or Get beats the stream.
  virtual size_t direct_threshold() const { return SIZE_MAX; }
  // The size up to which Put is done with its source when it returns. SIZE_MAX says that this CPU
  // makes every transfer within the call. The stream may then be faster, and is timed against them.
  virtual size_t copy_limit() const { return 0; }
  // The mean run from which a transfer in several runs beats packing them into the stream.
  virtual size_t run_threshold() const { return SIZE_MAX; }

  // Start a transfer, unordered against other transfers and the stream. The caller has checked the
  // range, bounds how much is under way, and leaves the buffer alone until a flush returns true.
  // The transport may hold transfers back until the next flush, Poll or Arm, to start them
  // together.
  virtual absl::Status Put(uint64_t offset, std::span<const std::byte> source);
  virtual absl::Status Get(uint64_t offset, std::span<std::byte> destination);
  // The same between one run of the region and several here. The list is not kept.
  virtual absl::Status PutGathered(uint64_t offset, std::span<const iovec> sources);
  virtual absl::Status GetScattered(uint64_t offset, std::span<const iovec> destinations);

  // Start an atomic on an aligned word, if the transport has them. They are atomic against those
  // of every process that attached the region, but not against a CPU. A flush fills `previous`.
  virtual absl::Status FetchAdd(uint64_t offset, uint64_t addend, uint64_t* previous);
  virtual absl::Status CompareSwap(uint64_t offset, uint64_t expected, uint64_t desired,
                                   uint64_t* previous);

  // Whether all that was started so far is complete at both ends, and visible on every other path.
  // Until then, the transport's Poll must report progress when something ends. After an error, or
  // once the region is destroyed, the transport no longer touches the caller's buffers.
  virtual absl::StatusOr<bool> Flush() { return true; }
  // The same, but only for the buffers here.
  virtual absl::StatusOr<bool> FlushLocal() { return Flush(); }
};

class Transport {
 public:
  virtual ~Transport() = default;

  // What peers pass to AddPeer. It may hold secrets. Called each time this process joins others;
  // addresses given out earlier stay valid. `beyond_loopback` tells if any of those others is on
  // another network.
  virtual absl::StatusOr<std::string> Address(bool beyond_loopback) = 0;

  // Makes the peer known, without connecting, or says why this transport cannot reach it. Both ends
  // call it, at most once, before either sends.
  virtual absl::Status AddPeer(PeerIndex peer, const Identity& identity,
                               const std::string& address) = 0;

  // Appends to the stream to the peer, connecting on first use, and returns how many bytes were
  // taken, possibly none. Those arrive without further calls, even if this process then destroys
  // the transport and exits. After a short send while armed, the descriptor becomes readable once
  // there is room; so a thread sends again between Arm and sleeping.
  virtual absl::StatusOr<size_t> Send(PeerIndex peer, std::span<const iovec> parts) = 0;

  // The size at which a batch should leave. A transport whose sends cost little gains from a small
  // one, since the peer then works on one batch while the next is written.
  virtual size_t batch_size() const { return SIZE_MAX; }

  // Delivers a bounded amount of what has arrived, and returns whether anything happened.
  virtual bool Poll(Inbox& inbox) = 0;

  // A thread that wants to sleep calls Arm, then waits for the descriptor to be readable, then
  // calls Disarm. Arm returns false if Poll has work already. Other threads may call the transport
  // in between.
  virtual int descriptor() const = 0;
  virtual bool Arm() { return true; }
  virtual void Disarm() {}

  // Called every few tens of milliseconds while a wait depends on the peer, connected or not. If
  // the peer is gone, a later Poll reports it Lost. One that is slow or stopped is not gone.
  virtual void Probe(PeerIndex peer) = 0;

  // Called in the child of a fork. It closes the child's descriptors, which would hide the parent's
  // death from peers, and does nothing else that they could see. The child then neither calls nor
  // destroys the transport, but may destroy regions.
  virtual void LeaveToParent() {}

  // Page-aligned, backed memory that peers on this host can map; null if the transport has none.
  virtual absl::StatusOr<std::unique_ptr<LocalRegion>> Allocate(size_t size);

  // Offers existing memory to peers; null if only the stream can reach it.
  virtual absl::StatusOr<std::unique_ptr<LocalRegion>> Expose(std::span<std::byte> memory);

  // Whether attached regions have FetchAdd and CompareSwap.
  virtual bool has_atomics() const { return false; }

  // Null if only the stream can reach the region from here.
  virtual absl::StatusOr<std::unique_ptr<RemoteRegion>> Attach(PeerIndex peer,
                                                               const std::string& key);
};

struct Component {
  std::string name;
  // A route takes the highest priority that both ends can use.
  int priority = 0;
  // Starts the transport, or says why it is unusable here.
  std::function<absl::StatusOr<std::unique_ptr<Transport>>(const Identity& self)> open;
};

// Call before the first World::Join. Returns true, to initialise a variable.
bool Register(Component component);

// Highest priority first.
const std::vector<Component>& Components();

}  // namespace osc::transport
