// What the transport contract leaves out: addresses, strangers, crossed calls and settings.
#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <poll.h>

#include <chrono>

#include "transport/tcp/listener.h"
#include "transport/testing/node.h"

namespace osc::transport::tcp {
namespace {

using testing::Child;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using testing::kParent;
using testing::kParentId;
using testing::Node;

constexpr std::chrono::seconds kPatience{30};

class ScopedSetting {
 public:
  ScopedSetting(const char* name, const char* value) : name_(name) { setenv(name, value, 1); }
  ~ScopedSetting() { unsetenv(name_); }

 private:
  const char* name_;
};

Card CardOf(const Node& node) { return Card::Parse(node.address()).value(); }

Descriptor Dial(const Node& node) {
  Descriptor socket = StartConnecting(CardOf(node).endpoints.at(0), kPatience).value();
  pollfd connected{socket.get(), POLLOUT, 0};
  poll(&connected, 1, -1);
  return socket;
}

// Fails the test if the node answers instead.
void AwaitHangUp(Node& node, const Descriptor& socket) {
  char byte = 0;
  ssize_t size = -1;
  while ((size = recv(socket.get(), &byte, 1, 0)) < 0 && errno == EAGAIN) {
    node.Poll();
    usleep(100);
  }
  EXPECT_LE(size, 0);
}

// Two transports in this process, so that a test decides who polls when.
struct Pair {
  void Meet() {
    low.AddPeer(2, high.address());
    high.AddPeer(1, low.address());
  }

  void ExpectTalk() {
    for (auto [from, to] : {std::pair{&low, &high}, std::pair{&high, &low}}) {
      while (from->Offer(0, "x") == 0) {
        to->Poll();
        from->Poll();
      }
      while (!to->Poll()) {
      }
      EXPECT_EQ(to->Take(0, 1), "x");
    }
  }

  Node low{"tcp", 1};
  Node high{"tcp", 2};
};

TEST(Tcp, ListensOnLoopbackOnlyWithItsOwnSecret) {
  Pair pair;
  const Card card = CardOf(pair.low);
  ASSERT_EQ(card.endpoints.size(), 1U);
  EXPECT_EQ(card.endpoints[0].ip.ToString(), "127.0.0.1");
  EXPECT_NE(card.secret, CardOf(pair.high).secret);
}

TEST(Tcp, CrossedCallsSettleWhoeverPollsFirst) {
  for (const bool low_first : {true, false}) {
    Pair pair;
    pair.Meet();
    EXPECT_EQ(pair.low.Offer(0, "x"), 0U);
    EXPECT_EQ(pair.high.Offer(0, "x"), 0U);
    (low_first ? pair.low : pair.high).ProbeOnce(0);
    pair.ExpectTalk();
  }
}

TEST(Tcp, RedialsAPeerThatHasYetToAddIt) {
  Pair pair;
  pair.low.AddPeer(2, pair.high.address());
  pair.low.transport().Probe(0);
  pair.high.transport().Disarm();
  pair.high.Poll();
  pair.high.AddPeer(1, pair.low.address());
  pair.ExpectTalk();
}

TEST(Tcp, PassesOverAddressesWhereThePeerIsNot) {
  Pair pair;
  const Descriptor silent = Listen(*Ip::Parse("127.0.0.1")).value();
  const Endpoint closed = LocalEndpoint(Listen(*Ip::Parse("127.0.0.1")).value());
  Card card = CardOf(pair.high);
  card.endpoints.insert(card.endpoints.begin(), {LocalEndpoint(silent), closed});
  pair.low.AddPeer(2, card.Serialize());
  pair.high.AddPeer(1, pair.low.address());
  pair.ExpectTalk();
}

TEST(Tcp, RefusesAnAnswerWithoutItsSecret) {
  Node node("tcp", 1);
  const Descriptor impostor = Listen(*Ip::Parse("127.0.0.1")).value();
  node.AddPeer(2, Card{.secret = {}, .endpoints = {LocalEndpoint(impostor)}}.Serialize());
  node.ProbeOnce(0);
  const Descriptor call(accept(impostor.get(), nullptr, nullptr));
  ASSERT_TRUE(SendHello(call.get(), {.from = 2, .to = 1}));
  EXPECT_THAT(node.AwaitLoss(0).ToString(), HasSubstr("something else answered"));
}

TEST(Tcp, DropsAHelloThatIsWrongInAnyField) {
  Pair pair;
  pair.Meet();
  const Hello right{.from = 2, .to = 1, .secret_of_receiver = CardOf(pair.low).secret};
  std::vector<Hello> wrong(5, right);
  ++wrong[0].protocol;
  ++wrong[1].from;
  ++wrong[2].to;
  ++wrong[3].secret_of_receiver[0];
  ++wrong[4].secret_of_receiver[1];
  for (const Hello& hello : wrong) {
    const Descriptor socket = Dial(pair.low);
    ASSERT_TRUE(SendHello(socket.get(), hello));
    AwaitHangUp(pair.low, socket);
  }
  pair.ExpectTalk();

  // Even the right one cannot displace a connection.
  const Descriptor socket = Dial(pair.low);
  ASSERT_TRUE(SendHello(socket.get(), right));
  AwaitHangUp(pair.low, socket);
  pair.ExpectTalk();
}

TEST(Tcp, DropsGarbage) {
  Pair pair;
  pair.Meet();
  for (const size_t size : {0UL, 1UL, sizeof(Hello) - 1, sizeof(Hello), 5000UL}) {
    const Descriptor socket = Dial(pair.low);
    const std::string garbage = testing::Noise(size, 7);
    ASSERT_EQ(send(socket.get(), garbage.data(), size, 0), static_cast<ssize_t>(size));
    shutdown(socket.get(), SHUT_WR);
    AwaitHangUp(pair.low, socket);
  }
  pair.ExpectTalk();
}

TEST(Tcp, ACrowdOfIdleConnectionsKeepsNobodyOut) {
  const ScopedSetting never("OSC_TCP_TIMEOUT", "86400");
  Pair pair;
  pair.Meet();
  std::vector<Descriptor> idle;
  for (size_t i = 0; i < 3 * Listener::kMostStrangers; ++i) idle.push_back(Dial(pair.high));
  pair.ExpectTalk();
  AwaitHangUp(pair.high, idle.front());
}

TEST(Tcp, DropsAnIdleConnectionAfterTheTimeout) {
  const ScopedSetting brief("OSC_TCP_TIMEOUT", "1");
  Node node("tcp", 1);
  AwaitHangUp(node, Dial(node));
}

TEST(Tcp, StoppedPeersOutliveTheTimeout) {
  const ScopedSetting brief("OSC_TCP_TIMEOUT", "1");
  const std::string flood = testing::Noise(24 << 20, 8);
  Child flooded("tcp", [&](Node& node) { EXPECT_TRUE(node.Take(kParent, flood.size()) == flood); });
  Child unconnected("tcp", [](Node& node) { EXPECT_EQ(node.Take(kParent, 1), "x"); });
  Node node("tcp", kParentId);
  flooded.Meet(node);
  unconnected.Meet(node);
  node.Send(0, flood.substr(0, 1));
  flooded.Stop();
  unconnected.Stop();

  std::string_view rest = std::string_view(flood).substr(1);
  for (const auto end = Clock::now() + std::chrono::milliseconds(3500); Clock::now() < end;) {
    rest.remove_prefix(node.Offer(0, rest));
    for (const PeerIndex peer : {0U, 1U}) node.ProbeOnce(peer);
  }
  ASSERT_FALSE(node.IsLost(0) || node.IsLost(1));
  flooded.Continue();
  unconnected.Continue();
  node.Send(0, rest);
  node.Send(1, "x");
  EXPECT_TRUE(flooded.Succeeded());
  EXPECT_TRUE(unconnected.Succeeded());
}

TEST(Tcp, SaysWhyAPeerOnAnotherNetworkIsOutOfReach) {
  Pair pair;
  const Identity elsewhere{.id = 2, .host = 2, .network = 2};
  EXPECT_THAT(pair.low.transport().AddPeer(0, elsewhere, pair.high.address()).ToString(),
              HasSubstr("listens on no address"));
}

TEST(Tcp, NamesABadSetting) {
  const auto open_with = [](const char* name, const char* value) {
    const ScopedSetting setting(name, value);
    return testing::OpenTransport("tcp", 1).status().ToString();
  };
  EXPECT_THAT(open_with("OSC_TCP_TIMEOUT", "0"), HasSubstr("OSC_TCP_TIMEOUT is '0'"));
  EXPECT_THAT(open_with("OSC_TCP_TIMEOUT", "soon"), HasSubstr("OSC_TCP_TIMEOUT is 'soon'"));
  EXPECT_THAT(open_with("OSC_TCP_INTERFACES", "absent0"), HasSubstr("lo 127.0.0.1"));
  for (const char* subnet : {"10.0.0.0/33", "::/129", "10.0.0.0/", "eth0/8", "10.0.0.0/-1"}) {
    EXPECT_THAT(open_with("OSC_TCP_INTERFACES", subnet), HasSubstr("is not a subnet")) << subnet;
  }
}

TEST(Choose, TakesNamesAddressesSubnetsAndExclusions) {
  const auto chosen = [](const std::string& rules) {
    const std::vector<LocalAddress> all = {{"eth0", {*Ip::Parse("10.1.2.3")}},
                                           {"eth0", {*Ip::Parse("fd00::3")}},
                                           {"docker0", {*Ip::Parse("172.17.0.1")}}};
    const std::vector<LocalAddress> addresses = Choose(all, rules).value();
    std::vector<std::string> texts;
    for (const LocalAddress& address : addresses) texts.push_back(address.subnet.ip.ToString());
    return texts;
  };
  EXPECT_EQ(chosen("").size(), 3U);
  EXPECT_THAT(chosen("eth0"), ElementsAre("10.1.2.3", "fd00::3"));
  EXPECT_THAT(chosen("^docker0"), ElementsAre("10.1.2.3", "fd00::3"));
  EXPECT_THAT(chosen("172.16.0.0/12, 10.1.2.3"), ElementsAre("172.17.0.1", "10.1.2.3"));
  EXPECT_THAT(chosen("172.16.0.0/16"), ElementsAre());
  EXPECT_THAT(chosen("::/0"), ElementsAre("fd00::3"));
  EXPECT_THAT(chosen("eth0,^0.0.0.0/0"), ElementsAre("fd00::3"));
}

}  // namespace
}  // namespace osc::transport::tcp
