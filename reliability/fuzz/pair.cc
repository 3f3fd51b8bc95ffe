#include "reliability/fuzz/pair.h"

#include <sched.h>

#include <algorithm>
#include <barrier>
#include <cstdlib>
#include <cstring>
#include <mutex>
#include <thread>
#include <vector>

#include "transport/engine.h"
#include "transport/transport.h"

namespace osc::reliability {
namespace {

using transport::PeerIndex;

std::mutex mutex;
std::array<std::string, 2> inboxes;
size_t delivery_size = SIZE_MAX;
thread_local size_t this_rank = 0;

class StringTransport final : public transport::Transport {
 public:
  absl::StatusOr<std::string> Address(bool /*beyond_loopback*/) override { return ""; }
  absl::Status AddPeer(PeerIndex, const transport::Identity&, const std::string&) override {
    return absl::OkStatus();
  }
  absl::StatusOr<size_t> Send(PeerIndex /*peer*/, std::span<const iovec> parts) override {
    const std::lock_guard lock(mutex);
    std::string& to = inboxes[1 - rank_];
    const size_t before = to.size();
    for (const iovec& part : parts) to.append(static_cast<char*>(part.iov_base), part.iov_len);
    return to.size() - before;
  }
  bool Poll(transport::Inbox& inbox) override {
    std::vector<char> bytes;
    {
      const std::lock_guard lock(mutex);
      std::string& from = inboxes[rank_];
      // A copy of exactly this size, so that ASan sees any read beyond it.
      bytes.assign(from.data(), from.data() + std::min(from.size(), delivery_size));
      from.erase(0, bytes.size());
    }
    if (bytes.empty()) return false;
    const std::span<std::byte> landing = inbox.Landing(0);
    const size_t landed = std::min(landing.size(), bytes.size());
    if (landed != 0) {
      std::memcpy(landing.data(), bytes.data(), landed);
      inbox.Landed(0, landed);
    }
    inbox.Receive(0, std::as_bytes(std::span(bytes)).subspan(landed));
    return true;
  }
  int descriptor() const override { return -1; }
  // Nothing would wake a sleeper.
  bool Arm() override {
    sched_yield();
    return false;
  }
  void Probe(PeerIndex /*peer*/) override {}

 private:
  const size_t rank_ = this_rank;
};

const bool kRegistered = transport::Register(
    {.name = "strings", .priority = 1, .open = [](const transport::Identity& /*self*/) {
       return std::make_unique<StringTransport>();
     }});

// The second rank's thread stays, since ASan makes a new one dear.
void RunOnBoth(const std::function<void()>& work) {
  static auto& meeting = *new std::barrier<>(2);
  static const std::function<void()>* job = nullptr;
  if (job == nullptr) {
    std::thread([] {
      for (this_rank = 1;; meeting.arrive_and_wait()) {
        meeting.arrive_and_wait();
        (*job)();
      }
    }).detach();
  }
  job = &work;
  meeting.arrive_and_wait();
  work();
  meeting.arrive_and_wait();
}

}  // namespace

Pair::Pair() {
  setenv("OSC_PROGRESS", "off", /*replace=*/0);
  inboxes = {};
  delivery_size = SIZE_MAX;
  std::barrier<> meeting(2);
  std::array<std::string, 2> parts;
  bool first_has_engine = false;
  const auto all_gather = [&](const std::string& mine) {
    if (this_rank == 0 && !std::exchange(first_has_engine, true)) {
      transport::Engine::StartAnotherNextTime();
      meeting.arrive_and_wait();
    }
    parts[this_rank] = mine;
    meeting.arrive_and_wait();
    std::vector<std::string> all(parts.begin(), parts.end());
    meeting.arrive_and_wait();
    return all;
  };
  RunOnBoth([&] {
    if (this_rank == 1) meeting.arrive_and_wait();
    worlds_[this_rank] = World::Join({static_cast<int>(this_rank), 2, all_gather}).value();
  });
}

void Pair::OnBoth(const std::function<absl::Status(const World&)>& part) {
  RunOnBoth([&] {
    if (const absl::Status status = part(*worlds_[this_rank]); !status.ok()) {
      std::fprintf(stderr, "%s\n", status.ToString().c_str());
      std::abort();
    }
  });
}

std::string& Pair::inbox(int rank) { return inboxes[static_cast<size_t>(rank)]; }

void Pair::SetDeliverySize(size_t size) { delivery_size = size; }

}  // namespace osc::reliability
