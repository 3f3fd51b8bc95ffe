#include "transport/testing/node.h"

#include <gtest/gtest.h>
#include <poll.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <cstring>
#include <random>

#include "transport/bootstrap/oscrun_protocol.h"

namespace osc::transport::testing {
namespace {

constexpr int kHangMilliseconds = 30'000;
constexpr int kProbeMilliseconds = 20;

void Require(bool condition, const std::string& failure) {
  if (condition) return;
  std::fprintf(stderr, "process %d: %s\n", getpid(), failure.c_str());
  std::abort();
}

template <typename T>
T ValueOf(absl::StatusOr<T> result) {
  Require(result.ok(), result.status().ToString());
  return *std::move(result);
}

Identity IdentityOf(PeerId id) { return {.id = id, .host = 1, .network = 1}; }

// Both ends have added each other when this returns.
PeerIndex Introduce(Node& node, PeerId other, int socket) {
  std::string stream;
  const auto exchange = [&](const std::string& mine) {
    oscrun_protocol::WriteAll(socket, oscrun_protocol::Frame(mine));
    while (true) {
      if (auto theirs = oscrun_protocol::TakeFrame(stream)) return *theirs;
      Require(oscrun_protocol::ReadSome(socket, stream), "the other process has gone");
    }
  };
  const PeerIndex peer = node.AddPeer(other, exchange(node.address()));
  exchange("added");
  return peer;
}

}  // namespace

std::string Noise(size_t size, unsigned seed) {
  std::minstd_rand random(seed + 1);
  std::string period(65521, '\0');
  for (char& byte : period) byte = static_cast<char>(random());
  std::string bytes;
  while (bytes.size() < size) bytes.append(period, 0, size - bytes.size());
  return bytes;
}

absl::StatusOr<std::unique_ptr<Transport>> OpenTransport(const std::string& name, PeerId id) {
  const auto component = std::ranges::find(Components(), name, &Component::name);
  Require(component != Components().end(), name + " is not registered");
  return component->open(IdentityOf(id));
}

Node::Node(const std::string& component, PeerId id)
    : transport_(ValueOf(OpenTransport(component, id))),
      address_(ValueOf(transport_->Address(/*beyond_loopback=*/false))) {}

PeerIndex Node::AddPeer(PeerId id, const std::string& address) {
  const absl::Status status = transport_->AddPeer(peers_, IdentityOf(id), address);
  Require(status.ok(), status.ToString());
  return peers_++;
}

bool Node::SleepAtMost(int milliseconds, const std::function<bool()>& done) {
  pollfd wake{.fd = transport_->descriptor(), .events = POLLIN, .revents = 0};
  const bool woken = !transport_->Arm() || done() || poll(&wake, 1, milliseconds) != 0;
  transport_->Disarm();
  return woken;
}

void Node::Await(const std::function<bool()>& done) {
  while (!done()) {
    Require(Poll() || SleepAtMost(kHangMilliseconds, done), "slept and was never woken");
  }
}

void Node::ProbeOnce(PeerIndex peer) {
  transport_->Probe(peer);
  SleepAtMost(kProbeMilliseconds, [] { return false; });
  while (Poll()) {
  }
}

absl::Status Node::AwaitLoss(PeerIndex peer) {
  while (!IsLost(peer)) ProbeOnce(peer);
  return losses_[peer];
}

size_t Node::Offer(PeerIndex peer, std::string_view bytes) {
  // Uneven parts, one of them empty.
  char* data = const_cast<char*>(bytes.data());
  const size_t head = bytes.size() / 3;
  const std::array<iovec, 3> parts{{{data, head}, {data, 0}, {data + head, bytes.size() - head}}};
  return ValueOf(transport_->Send(peer, parts));
}

void Node::Send(PeerIndex peer, std::string_view bytes) {
  Await([&] {
    if (!bytes.empty()) bytes.remove_prefix(Offer(peer, bytes));
    return bytes.empty();
  });
}

std::string Node::Take(PeerIndex peer, size_t size) {
  std::string& received = received_[peer];
  Await([&] { return received.size() >= size || IsLost(peer); });
  std::string bytes = received.substr(0, size);
  received.erase(0, size);
  return bytes;
}

std::string Node::TakeByLanding(PeerIndex peer, size_t size) {
  std::string bytes = Take(peer, std::min(size, received_[peer].size()));
  const size_t arrived = bytes.size();
  bytes.resize(size);
  landings_[peer] = std::as_writable_bytes(std::span(bytes)).subspan(arrived);
  Await([&] { return landings_[peer].empty() || IsLost(peer); });
  landings_[peer] = {};
  return bytes;
}

void Node::Receive(PeerIndex peer, std::span<const std::byte> bytes) {
  Require(!IsLost(peer), "bytes arrived after the loss");
  const size_t landed = std::min(bytes.size(), landings_[peer].size());
  std::ranges::copy(bytes.first(landed), landings_[peer].begin());
  Landed(peer, landed);
  received_[peer].append(reinterpret_cast<const char*>(bytes.data()) + landed,
                         bytes.size() - landed);
}

std::span<std::byte> Node::Landing(PeerIndex peer) { return landings_[peer]; }

void Node::Landed(PeerIndex peer, size_t size) {
  Require(size <= landings_[peer].size(), "more landed than was asked for");
  landings_[peer] = landings_[peer].subspan(size);
}

void Node::Lost(PeerIndex peer, const absl::Status& why) {
  Require(!why.ok() && losses_.emplace(peer, why).second, "lost twice, or for no reason");
}

Child::Child(const std::string& component, const std::function<void(Node&)>& body) {
  std::array<int, 2> ends{};
  Require(socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) == 0, "socketpair");
  socket_ = Descriptor(ends[0]);
  const Descriptor childs_end(ends[1]);
  std::fflush(nullptr);
  pid_ = fork();
  Require(pid_ >= 0, "fork");
  if (pid_ != 0) return;
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  {
    Node node(component, static_cast<PeerId>(getpid()) + kParentId);
    Introduce(node, kParentId, childs_end.get());
    body(node);
  }
  std::fflush(nullptr);
  _exit(::testing::Test::HasFailure() ? 1 : 0);
}

Child::~Child() {
  if (pid_ != 0) Kill();
}

PeerIndex Child::Meet(Node& node) {
  return Introduce(node, static_cast<PeerId>(pid_) + kParentId, socket_.get());
}

void Child::Stop() const {
  kill(pid_, SIGSTOP);
  waitpid(pid_, nullptr, WUNTRACED);
}

void Child::Continue() const { kill(pid_, SIGCONT); }

void Child::Kill() {
  kill(pid_, SIGKILL);
  Succeeded();
}

bool Child::Succeeded() {
  int status = -1;
  waitpid(std::exchange(pid_, 0), &status, 0);
  return status == 0;
}

}  // namespace osc::transport::testing
