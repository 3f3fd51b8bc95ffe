// What the transport asks of the device and the kernel, and how it copes with what they can do.
#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#include <chrono>
#include <cstdlib>

#include "transport/descriptor.h"
#include "transport/error.h"
#include "transport/verbs/spy.h"
#include "transport/verbs/testing.h"

namespace osc::transport::verbs {
namespace {

using testing::Child;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using testing::kParent;
using testing::Node;
using testing::Noise;
using ::testing::Pair;

class Device : public ::testing::Test {
 protected:
  void SetUp() override {
    ASSERT_EQ(Spy::Install(), absl::OkStatus());
    real_ = Ibv();
  }
  void TearDown() override {
    Spy::Remove();
    unsetenv("OSC_VERBS_TIMEOUT");
  }

  static inline Library real_;
};

void ExpectRoundTrip(Target& target, std::string bytes) {
  std::string back(bytes.size(), '-');
  const auto exposed = target.node().transport().Expose(Bytes(bytes));
  ASSERT_TRUE(target.region().Put(0, Bytes(bytes)).ok());
  ASSERT_TRUE(target.Flush().ok());
  ASSERT_TRUE(target.region().Get(0, Bytes(back)).ok());
  ASSERT_TRUE(target.Flush().ok());
  EXPECT_TRUE(back == bytes);
}

TEST_F(Device, StaysWithinTheLimitsThatADeviceReports) {
  Ibv().query_device = [](ibv_context* context, ibv_device_attr* device) {
    const int result = real_.query_device(context, device);
    device->max_qp_wr = 4;
    device->max_sge = device->max_sge_rd = 2;
    device->max_srq_wr = 8;
    device->max_cqe = 15;
    device->max_qp_rd_atom = 1;
    return result;
  };
  static const pid_t parent = getpid();
  Ibv().query_port = [](ibv_context* context, uint8_t number, _compat_ibv_port_attr* port) {
    const int result = real_.query_port(context, number, port);
    auto& attributes = *reinterpret_cast<ibv_port_attr*>(port);
    attributes.max_msg_sz = 10'000;
    // The ends differ, and must settle on the smaller.
    attributes.active_mtu = getpid() == parent ? IBV_MTU_1024 : IBV_MTU_512;
    return result;
  };
  Ibv().create_qp = [](ibv_pd* domain, ibv_qp_init_attr* wanted) -> ibv_qp* {
    EXPECT_LE(wanted->cap.max_send_wr, 4U);
    EXPECT_LE(wanted->cap.max_send_sge, 2U);
    if (wanted->cap.max_inline_data != 0) return nullptr;
    ibv_qp* const pair = real_.create_qp(domain, wanted);
    wanted->cap.max_inline_data = 0;
    return pair;
  };
  Target target(100'000);
  Spy::Take();
  ExpectRoundTrip(target, Noise(8, 1));
  ExpectRoundTrip(target, Noise(100'000, 2));
  const Counts counts = Spy::Take();
  EXPECT_EQ(counts.writes, 1 + 10);
  EXPECT_EQ(counts.inlined, 0);
  EXPECT_TRUE(target.Contents() == Noise(100'000, 2));
}

TEST_F(Device, RegistersARangeOnceAndGathersFromIt) {
  Target target(8000);
  std::string memory = Noise(16'000, 3);
  const auto all = target.node().transport().Expose(Bytes(memory));
  Spy::Take();
  const auto same = target.node().transport().Expose(Bytes(memory));
  const auto part = target.node().transport().Expose(Bytes(memory).subspan(100, 100));
  const std::array<iovec, 2> parts = {{{&memory[0], 4000}, {&memory[12'000], 4000}}};
  ASSERT_TRUE(target.region().PutGathered(0, parts).ok());
  ASSERT_TRUE(target.Flush().ok());
  const Counts counts = Spy::Take();
  EXPECT_EQ(counts.registrations, 0);
  EXPECT_EQ(counts.writes, 1);
  EXPECT_EQ(counts.last_address, reinterpret_cast<uintptr_t>(memory.data()));
}

// From here on, any system call but the exit and those on this descriptor kills the process.
void AllowOnly(int descriptor) {
  std::array<sock_filter, 8> rules = {{
      BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, nr)),
      BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_exit_group, 4, 0),
      BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_write, 1, 0),
      BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_ioctl, 0, 3),
      BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, args)),
      BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, static_cast<uint32_t>(descriptor), 0, 1),
      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL_PROCESS),
  }};
  const sock_fprog program = {rules.size(), rules.data()};
  prctl(PR_SET_DUMPABLE, 0);
  prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
  prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program);
}

TEST_F(Device, TheSteadyStateMakesNoSystemCallButTheProviders) {
  static int provider = -1;
  Ibv().create_srq = [](ibv_pd* domain, ibv_srq_init_attr* wanted) {
    provider = domain->context->cmd_fd;
    return real_.create_srq(domain, wanted);
  };
  // The second run shows that the filter bites.
  for (const bool stray_call : {false, true}) {
    Child child("verbs", [stray_call](Node& node) {
      const auto region = AttachOffered(node, kParent);
      std::string memory(4096, 'x');
      const auto exposed = node.transport().Expose(Bytes(memory));
      uint64_t previous = 0;
      bool worked = true;
      for (int round = 0; round < 12; ++round) {
        if (round == 2) AllowOnly(provider);
        worked = worked && region->Put(8, Bytes(memory).first(8)).ok() &&
                 region->Put(16, Bytes(memory).first(1000)).ok() &&
                 region->Get(2048, Bytes(memory).last(1000)).ok() &&
                 region->FetchAdd(0, 1, &previous).ok() && node.Offer(kParent, "m") == 1;
        while (!*region->Flush()) node.Poll();
      }
      if (stray_call) syscall(SYS_getppid);
      _exit(worked && previous == 11 ? 0 : 1);
    });
    Node node("verbs", testing::kParentId);
    const PeerIndex peer = child.Meet(node);
    std::string memory(4096, '\0');
    const auto exposed = *node.transport().Expose(Bytes(memory));
    OfferRegion(node, peer, *exposed);
    EXPECT_EQ(node.Take(peer, 12), std::string(12, 'm'));
    EXPECT_EQ(child.Succeeded(), !stray_call);
  }
}

TEST_F(Device, APeerThatStoppedBeforeConnectingOutlastsTheTimeout) {
  setenv("OSC_VERBS_TIMEOUT", "4", 1);
  Child child("verbs", [](Node& node) { node.Send(kParent, node.Take(kParent, 1)); });
  Node node("verbs", testing::kParentId);
  const PeerIndex peer = child.Meet(node);
  child.Stop();
  const auto end = std::chrono::steady_clock::now() + std::chrono::milliseconds(4500);
  while (std::chrono::steady_clock::now() < end) node.ProbeOnce(peer);
  ASSERT_FALSE(node.IsLost(peer));
  child.Continue();
  node.Send(peer, "x");
  EXPECT_EQ(node.Take(peer, 1), "x");
}

TEST_F(Device, AForkedChildNeitherHarmsItsParentNorHidesItsDeath) {
  std::array<int, 2> lifeline{};
  ASSERT_EQ(pipe(lifeline.data()), 0);
  const Descriptor held(lifeline[1]);
  const Descriptor awaited(lifeline[0]);
  Child child("verbs", [&](Node& node) {
    std::string memory = "still here";
    auto exposed = *node.transport().Expose(Bytes(memory));
    node.Send(kParent, node.Take(kParent, 1));
    std::array<int, 2> done{};
    char byte = 0;
    if (pipe(done.data()) == 0 && fork() == 0) {
      node.transport().LeaveToParent();
      exposed.reset();
      close(done[1]);
      close(held.get());
      _exit(static_cast<int>(read(awaited.get(), &byte, 1)));
    }
    close(done[1]);
    if (read(done[0], &byte, 1) == 0) OfferRegion(node, kParent, *exposed);
    node.Take(kParent, 1);
  });
  Node node("verbs", testing::kParentId);
  const PeerIndex peer = child.Meet(node);
  node.Send(peer, "x");
  node.Take(peer, 1);
  const auto region = AttachOffered(node, peer);
  std::string copy(10, '-');
  ASSERT_TRUE(region->Get(0, Bytes(copy)).ok());
  node.Await([&] { return region->Flush().value_or(true); });
  EXPECT_EQ(copy, "still here");
  child.Kill();
  EXPECT_EQ(ErrorClassOf(node.AwaitLoss(peer)), ErrorClass::kProcAborted);
}

// These need the guest's rxe0 and rxe1, and change its network.
class TwoDevices : public Device {
  void SetUp() override {
    Device::SetUp();
    std::array<char, 64> host{};
    gethostname(host.data(), host.size() - 1);
    ASSERT_STREQ(host.data(), "rxe-guest");
  }
};

TEST_F(TwoDevices, LargeTransfersAreStripedAndAtomicsAreNot) {
  constexpr uint64_t kSize = 512 << 10;
  Target target(kSize, /*its_devices=*/"rxe0,rxe1", /*own_devices=*/"rxe1,rxe0");
  std::string bytes = Noise(kSize, 4);
  Spy::Take();
  ASSERT_TRUE(target.region().Put(0, Bytes(bytes)).ok());
  ASSERT_TRUE(target.Flush().ok());
  for (int i = 0; i < 20; ++i) ASSERT_TRUE(target.region().FetchAdd(0, 0, nullptr).ok());
  ASSERT_TRUE(target.Flush().ok());
  const Counts counts = Spy::Take();
  EXPECT_THAT(counts.bytes_written_by_device,
              ElementsAre(Pair("rxe0", kSize / 2), Pair("rxe1", kSize / 2)));
  EXPECT_THAT(counts.reads_by_device, ElementsAre(Pair("rxe0", 1), Pair("rxe1", 1)));
  EXPECT_THAT(counts.atomics_by_device, ElementsAre(Pair("rxe1", 20)));
  EXPECT_TRUE(target.Contents() == bytes);
  ExpectRoundTrip(target, Noise(kSize - 1, 5));
}

TEST_F(TwoDevices, EndsWithDifferentNumbersOfPortsAgree) {
  Target target(300'000, /*its_devices=*/"rxe1,rxe0", /*own_devices=*/"rxe0");
  ExpectRoundTrip(target, Noise(300'000, 6));
}

TEST_F(TwoDevices, ACutCableEndsInALoss) {
  setenv("OSC_VERBS_TIMEOUT", "1", 1);
  Target target(8, /*its_devices=*/"rxe0", /*own_devices=*/"rxe1");
  ASSERT_EQ(std::system("tc qdisc add dev net0 root netem loss 100%"), 0);
  const absl::Status loss = target.node().AwaitLoss(target.peer());
  ASSERT_EQ(std::system("tc qdisc del dev net0 root"), 0);
  EXPECT_EQ(ErrorClassOf(loss), ErrorClass::kProcAborted);
  EXPECT_THAT(std::string(loss.message()), HasSubstr("OSC_VERBS_TIMEOUT"));
}

}  // namespace
}  // namespace osc::transport::verbs
