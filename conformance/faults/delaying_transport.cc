#include "conformance/faults/delaying_transport.h"

#include <algorithm>
#include <chrono>
#include <cstring>
#include <deque>
#include <map>
#include <optional>
#include <random>
#include <utility>
#include <vector>

#include "transport/error.h"
#include "transport/transport.h"

namespace osc::conformance {
namespace {

using transport::PeerIndex;
using Clock = std::chrono::steady_clock;

class DelayingRegion : public transport::RemoteRegion {
 public:
  explicit DelayingRegion(std::unique_ptr<RemoteRegion> inner) : inner_(std::move(inner)) {}

  size_t direct_threshold() const override { return 256; }

  absl::Status Put(uint64_t offset, std::span<const std::byte> source) override {
    held_.emplace_back([=, this] {
      if (inner_->mapped() == nullptr) return inner_->Put(offset, source);
      std::memcpy(inner_->mapped() + offset, source.data(), source.size());
      return absl::OkStatus();
    });
    return absl::OkStatus();
  }

  absl::Status Get(uint64_t offset, std::span<std::byte> destination) override {
    held_.emplace_back([=, this] {
      if (inner_->mapped() == nullptr) return inner_->Get(offset, destination);
      std::memcpy(destination.data(), inner_->mapped() + offset, destination.size());
      return absl::OkStatus();
    });
    return absl::OkStatus();
  }

  absl::StatusOr<bool> Flush() override {
    for (; !held_.empty(); held_.pop_back()) OSC_RETURN_IF_ERROR(held_.back()());
    return inner_->Flush();
  }

 private:
  std::unique_ptr<RemoteRegion> inner_;
  std::vector<std::function<absl::Status()>> held_;
};

// The delay is at the receiving end, since what Send takes must arrive with no further call.
class DelayingTransport final : public transport::Transport, private transport::Inbox {
 public:
  explicit DelayingTransport(std::unique_ptr<Transport> inner) : inner_(std::move(inner)) {}

  absl::StatusOr<std::string> Address(bool beyond_loopback) override {
    return inner_->Address(beyond_loopback);
  }

  absl::Status AddPeer(PeerIndex peer, const transport::Identity& identity,
                       const std::string& address) override {
    return inner_->AddPeer(peer, identity, address);
  }

  absl::StatusOr<size_t> Send(PeerIndex peer, std::span<const iovec> parts) override {
    if (parts.empty() || parts[0].iov_len < 2 || random_() % 8 != 0)
      return inner_->Send(peer, parts);
    const iovec some = {parts[0].iov_base, 1 + random_() % (parts[0].iov_len - 1)};
    cut_short_ = true;
    return inner_->Send(peer, {&some, 1});
  }

  bool Poll(Inbox& inbox) override {
    bool happened = std::exchange(cut_short_, false);
    happened |= inner_->Poll(*this);
    for (auto& [peer, queue] : queues_) {
      for (; !queue.empty() && queue.front().due <= Clock::now(); queue.pop_front()) {
        const Parcel& parcel = queue.front();
        parcel.end ? inbox.Lost(peer, *parcel.end) : inbox.Receive(peer, parcel.bytes);
        happened = true;
      }
    }
    return happened;
  }

  int descriptor() const override { return inner_->descriptor(); }

  bool Arm() override {
    const auto holds = [](const auto& entry) { return !entry.second.empty(); };
    return !cut_short_ && std::none_of(queues_.begin(), queues_.end(), holds) && inner_->Arm();
  }

  void Disarm() override { inner_->Disarm(); }
  void Probe(PeerIndex peer) override { inner_->Probe(peer); }

  absl::StatusOr<std::unique_ptr<transport::LocalRegion>> Expose(
      std::span<std::byte> memory) override {
    return inner_->Expose(memory);
  }

  absl::StatusOr<std::unique_ptr<transport::RemoteRegion>> Attach(PeerIndex peer,
                                                                  const std::string& key) override {
    OSC_ASSIGN_OR_RETURN(auto region, inner_->Attach(peer, key));
    if (region != nullptr) region = std::make_unique<DelayingRegion>(std::move(region));
    return region;
  }

 private:
  struct Parcel {
    Clock::time_point due;
    std::vector<std::byte> bytes = {};
    std::optional<absl::Status> end = {};
  };

  void Receive(PeerIndex peer, std::span<const std::byte> bytes) override {
    while (!bytes.empty()) {
      const auto part =
          bytes.first(random_() % 2 == 0 ? bytes.size() : 1 + random_() % bytes.size());
      const std::chrono::microseconds delay(random_() % 8 == 0 ? random_() % 500 : 0);
      queues_[peer].push_back({Clock::now() + delay, {part.begin(), part.end()}});
      bytes = bytes.subspan(part.size());
    }
  }

  std::span<std::byte> Landing(PeerIndex /*peer*/) override { return {}; }
  void Landed(PeerIndex /*peer*/, size_t /*size*/) override {}
  void Lost(PeerIndex peer, const absl::Status& why) override {
    queues_[peer].push_back({.due = Clock::now(), .end = why});
  }

  std::unique_ptr<Transport> inner_;
  std::map<PeerIndex, std::deque<Parcel>> queues_;
  bool cut_short_ = false;
  std::minstd_rand random_{1};
};

}  // namespace

void RegisterDelayingTransport(const std::string& inner_name) {
  const auto open = [=](const transport::Identity& self)
      -> absl::StatusOr<std::unique_ptr<transport::Transport>> {
    for (const transport::Component& component : transport::Components()) {
      if (component.name != inner_name) continue;
      OSC_ASSIGN_OR_RETURN(auto inner, component.open(self));
      return std::make_unique<DelayingTransport>(std::move(inner));
    }
    return Error(ErrorClass::kArg, "there is no transport '" + inner_name + "' to delay");
  };
  transport::Register({.name = kDelayingTransport, .priority = 1000, .open = open});
}

}  // namespace osc::conformance
