// Drives a transport by hand, in real processes.
//
//   Child child("tcp", [](Node& node) { node.Send(kParent, "hello"); });
//   Node node("tcp", kParentId);
//   const PeerIndex peer = child.Meet(node);
//   EXPECT_EQ(node.Take(peer, 5), "hello");
//   EXPECT_TRUE(child.Succeeded());
#pragma once

#include <sys/types.h>

#include <functional>
#include <map>
#include <memory>
#include <string>
#include <string_view>

#include "transport/descriptor.h"
#include "transport/transport.h"

namespace osc::transport::testing {

inline constexpr PeerId kParentId = 1;
// The parent's index in a child.
inline constexpr PeerIndex kParent = 0;

// Bytes that differ from place to place and from seed to seed.
std::string Noise(size_t size, unsigned seed);

// Opens the registered transport of that name.
absl::StatusOr<std::unique_ptr<Transport>> OpenTransport(const std::string& name, PeerId id);

// A transport with an inbox that keeps what arrives. It aborts where the engine would hang or fail.
class Node final : private Inbox {
 public:
  Node(const std::string& component, PeerId id);

  Transport& transport() { return *transport_; }
  const std::string& address() const { return address_; }
  PeerIndex AddPeer(PeerId id, const std::string& address);

  bool Poll() { return transport_->Poll(*this); }

  // Polls until `done`, and sleeps on the descriptor whenever it can, so a lost wake-up shows.
  void Await(const std::function<bool()>& done);

  // Probes and polls for about as long as the engine leaves between probes.
  void ProbeOnce(PeerIndex peer);
  absl::Status AwaitLoss(PeerIndex peer);
  bool IsLost(PeerIndex peer) const { return losses_.contains(peer); }

  // Returns how much was taken.
  size_t Offer(PeerIndex peer, std::string_view bytes);
  void Send(PeerIndex peer, std::string_view bytes);

  // Waits for the next `size` bytes from the peer.
  std::string Take(PeerIndex peer, size_t size);
  // The same, but offers the transport a landing for them.
  std::string TakeByLanding(PeerIndex peer, size_t size);

 private:
  void Receive(PeerIndex peer, std::span<const std::byte> bytes) override;
  std::span<std::byte> Landing(PeerIndex peer) override;
  void Landed(PeerIndex peer, size_t size) override;
  void Lost(PeerIndex peer, const absl::Status& why) override;

  // Sleeps unless `done`, which is asked after arming. Returns false if the time ran out.
  bool SleepAtMost(int milliseconds, const std::function<bool()>& done);

  std::unique_ptr<Transport> transport_;
  std::string address_;
  PeerIndex peers_ = 0;
  std::map<PeerIndex, std::string> received_;
  std::map<PeerIndex, std::span<std::byte>> landings_;
  std::map<PeerIndex, absl::Status> losses_;
};

// A forked process that meets its parent, runs `body` and exits. Make it before the parent's Node.
class Child {
 public:
  Child(const std::string& component, const std::function<void(Node&)>& body);
  ~Child();

  // Lets the body start, and returns the child's index in `node`.
  PeerIndex Meet(Node& node);

  // These return once the signal has taken effect.
  void Stop() const;
  void Kill();
  void Continue() const;

  // Waits for the exit, and tells whether the body's expectations held.
  bool Succeeded();

 private:
  pid_t pid_ = 0;
  Descriptor socket_;
};

}  // namespace osc::transport::testing
