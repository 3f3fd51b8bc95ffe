// What transport.h promises, checked for every transport that is linked in.
#include <fcntl.h>
#include <gtest/gtest.h>
#include <sys/time.h>

#include <csignal>
#include <deque>
#include <set>

#include "transport/error.h"
#include "transport/testing/node.h"

namespace osc::transport::testing {
namespace {

// More than a transport buffers for a peer that is not reading.
constexpr size_t kFlood = 6 << 20;

void NeverPoll(Node& /*node*/) { pause(); }

void EchoOnce(Node& node) { node.Send(kParent, node.Take(kParent, 4)); }

void ExpectEcho(Node& node, PeerIndex peer) {
  node.Send(peer, "ping");
  EXPECT_EQ(node.Take(peer, 4), "ping");
}

// Sends until the transport takes no more, and returns what is left.
std::string_view Fill(Node& node, PeerIndex peer, std::string_view bytes) {
  while (const size_t taken = node.Offer(peer, bytes)) bytes.remove_prefix(taken);
  return bytes;
}

class Contract : public ::testing::TestWithParam<std::string> {};

TEST_P(Contract, EchoesMessagesOfEverySize) {
  const auto sizes = {1UL, 2UL, 63UL, 64UL, 4097UL, 65535UL, 65536UL, 65537UL, 3UL << 20};
  Child child(GetParam(), [&](Node& node) {
    for (const size_t size : sizes) node.Send(kParent, node.Take(kParent, size));
  });
  Node node(GetParam(), kParentId);
  const PeerIndex peer = child.Meet(node);
  for (const size_t size : sizes) {
    const std::string message = Noise(size, static_cast<unsigned>(size));
    node.Send(peer, message);
    EXPECT_TRUE(node.Take(peer, size) == message) << size;
  }
  EXPECT_TRUE(child.Succeeded());
}

TEST_P(Contract, BothEndsMayStartAtOnce) {
  const auto greet = [](Node& node) {
    node.Send(0, "hello");
    EXPECT_EQ(node.Take(0, 5), "hello");
  };
  for (int round = 0; round < 30; ++round) {
    Child child(GetParam(), greet);
    Node node(GetParam(), kParentId);
    child.Meet(node);
    greet(node);
    EXPECT_TRUE(child.Succeeded());
  }
}

TEST_P(Contract, BothEndsMayFloodEachOtherAmidSignals) {
  const auto flood = [](Node& node) {
    struct sigaction interrupt{};
    interrupt.sa_handler = [](int) {};
    sigaction(SIGALRM, &interrupt, nullptr);
    const std::string bytes = Noise(kFlood, 1);
    ualarm(200, 200);
    node.Send(0, bytes);
    EXPECT_TRUE(node.Take(0, kFlood) == bytes);
    ualarm(0, 0);
  };
  Child child(GetParam(), flood);
  Node node(GetParam(), kParentId);
  child.Meet(node);
  flood(node);
  EXPECT_TRUE(child.Succeeded());
}

TEST_P(Contract, LandingsKeepTheStreamInOrder) {
  constexpr size_t kPayload = 700'001;
  constexpr size_t kHeader = 13;
  const std::string bytes = Noise(8 * (kHeader + kPayload), 2);
  Child child(GetParam(), [&](Node& node) { node.Send(kParent, bytes); });
  Node node(GetParam(), kParentId);
  const PeerIndex peer = child.Meet(node);
  std::string received;
  for (int record = 0; record < 8; ++record) {
    received += node.Take(peer, kHeader);
    received += node.TakeByLanding(peer, kPayload);
  }
  EXPECT_TRUE(received == bytes);
}

TEST_P(Contract, KeepsSeveralPeersApart) {
  constexpr unsigned kPeers = 5;
  constexpr size_t kSize = 300'000;
  std::deque<Child> children;
  for (unsigned i = 0; i < kPeers; ++i) {
    children.emplace_back(GetParam(), [i](Node& node) { node.Send(kParent, Noise(kSize, i)); });
  }
  Node node(GetParam(), kParentId);
  for (Child& child : children) child.Meet(node);
  for (unsigned i = 0; i < kPeers; ++i) EXPECT_TRUE(node.Take(i, kSize) == Noise(kSize, i)) << i;
}

TEST_P(Contract, ServesAThreadThatOnlySpins) {
  Child child(GetParam(), [](Node& node) { node.Send(kParent, "x"); });
  Node node(GetParam(), kParentId);
  const PeerIndex peer = child.Meet(node);
  while (!node.Poll()) sched_yield();
  EXPECT_EQ(node.Take(peer, 1), "x");
}

TEST_P(Contract, DeliversWhatWasSentBeforeAnExitAndThenTheLoss) {
  const std::string bytes = Noise(kFlood, 3);
  Child child(GetParam(), [&](Node& node) { node.Send(kParent, bytes); });
  Node node(GetParam(), kParentId);
  const PeerIndex peer = child.Meet(node);
  // Input that the child never reads must not cost it its output.
  std::string received;
  while (received.size() < kFlood && !node.IsLost(peer)) {
    char byte = 0;
    const iovec part{&byte, 1};
    node.transport().Send(peer, {&part, 1}).IgnoreError();
    received += node.Take(peer, std::min<size_t>(16384, kFlood - received.size()));
  }
  received += node.Take(peer, kFlood - received.size());
  EXPECT_TRUE(received == bytes) << received.size();
  EXPECT_TRUE(child.Succeeded());
  EXPECT_EQ(ErrorClassOf(node.AwaitLoss(peer)), ErrorClass::kProcAborted);
}

TEST_P(Contract, NoticesADeathWithoutAConnection) {
  Child child(GetParam(), NeverPoll);
  Node node(GetParam(), kParentId);
  const PeerIndex peer = child.Meet(node);
  child.Kill();
  EXPECT_EQ(ErrorClassOf(node.AwaitLoss(peer)), ErrorClass::kProcAborted);
}

TEST_P(Contract, APeerThatNeverPollsBlocksNobodyAndLivesUntilKilled) {
  Child child(GetParam(), NeverPoll);
  Node node(GetParam(), kParentId);
  const PeerIndex peer = child.Meet(node);
  EXPECT_FALSE(Fill(node, peer, Noise(kFlood, 4)).empty());
  for (int i = 0; i < 5; ++i) node.ProbeOnce(peer);
  EXPECT_FALSE(node.IsLost(peer));
  child.Kill();
  EXPECT_EQ(ErrorClassOf(node.AwaitLoss(peer)), ErrorClass::kProcAborted);
}

TEST_P(Contract, SendingToADeadPeerRaisesNoSignal) {
  Child child(GetParam(), EchoOnce);
  Node node(GetParam(), kParentId);
  const PeerIndex peer = child.Meet(node);
  ExpectEcho(node, peer);
  EXPECT_TRUE(child.Succeeded());
  char byte = 0;
  const iovec part{&byte, 1};
  for (int i = 0; i < 5; ++i) node.transport().Send(peer, {&part, 1}).IgnoreError();
  EXPECT_EQ(ErrorClassOf(node.AwaitLoss(peer)), ErrorClass::kProcAborted);
}

TEST_P(Contract, AStoppedPeerIsNotLostAndCatchesUp) {
  const std::string bytes = Noise(kFlood, 5);
  Child child(GetParam(), [&](Node& node) {
    EchoOnce(node);
    EXPECT_TRUE(node.Take(kParent, kFlood) == bytes);
  });
  Node node(GetParam(), kParentId);
  const PeerIndex peer = child.Meet(node);
  ExpectEcho(node, peer);
  child.Stop();
  const std::string_view rest = Fill(node, peer, bytes);
  for (int i = 0; i < 10; ++i) node.ProbeOnce(peer);
  EXPECT_FALSE(node.IsLost(peer));
  child.Continue();
  node.Send(peer, rest);
  EXPECT_TRUE(child.Succeeded());
}

TEST_P(Contract, DescriptorsCloseOnExecAndWithTheTransport) {
  const auto open_descriptors = [](int without_flags) {
    std::set<int> open;
    for (int fd = 0; fd < 256; ++fd) {
      if (const int flags = fcntl(fd, F_GETFD); flags >= 0 && !(flags & without_flags))
        open.insert(fd);
    }
    return open;
  };
  Child child(GetParam(), EchoOnce);
  const std::set<int> before = open_descriptors(0);
  const std::set<int> inheritable = open_descriptors(FD_CLOEXEC);
  {
    Node node(GetParam(), kParentId);
    ExpectEcho(node, child.Meet(node));
    EXPECT_EQ(open_descriptors(FD_CLOEXEC), inheritable);
  }
  EXPECT_EQ(open_descriptors(0), before);
}

TEST_P(Contract, RefusesAMalformedAddress) {
  Node node(GetParam(), kParentId);
  EXPECT_FALSE(node.transport().AddPeer(0, {.id = 2, .host = 1, .network = 1}, "junk").ok());
}

std::vector<std::string> RegisteredNames() {
  std::vector<std::string> names;
  for (const Component& component : Components()) names.push_back(component.name);
  return names;
}

INSTANTIATE_TEST_SUITE_P(Registered, Contract, ::testing::ValuesIn(RegisteredNames()),
                         [](const auto& test) { return test.param; });

}  // namespace
}  // namespace osc::transport::testing
