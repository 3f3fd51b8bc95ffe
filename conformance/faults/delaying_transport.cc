#include "conformance/faults/delaying_transport.h"

#include <fcntl.h>
#include <sys/file.h>

#include <algorithm>
#include <chrono>
#include <cstring>
#include <deque>
#include <map>
#include <optional>
#include <random>
#include <set>
#include <utility>
#include <vector>

#include "transport/error.h"
#include "transport/transport.h"
#include "transport/wire.h"

namespace osc::conformance {
namespace {

using transport::PeerIndex;
using Clock = std::chrono::steady_clock;

// Its key starts with its address, so that this process can attach it too.
class OwnRegion final : public transport::LocalRegion {
 public:
  explicit OwnRegion(std::unique_ptr<LocalRegion> inner) : inner_(std::move(inner)) {}

  std::byte* data() const override { return inner_->data(); }
  std::string key() const override {
    return transport::Writer().Add(data()).bytes() + inner_->key();
  }

 private:
  std::unique_ptr<LocalRegion> inner_;
};

class DelayingRegion final : public transport::RemoteRegion {
 public:
  // `memory` is null if only `inner` reaches it. The region is in `holders` while it holds any.
  DelayingRegion(std::unique_ptr<RemoteRegion> inner, std::byte* memory, size_t threshold,
                 std::set<DelayingRegion*>& holders)
      : inner_(std::move(inner)), memory_(memory), threshold_(threshold), holders_(holders) {}
  ~DelayingRegion() override { holders_.erase(this); }

  size_t direct_threshold() const override { return threshold_; }
  size_t copy_limit() const override { return 64; }
  size_t run_threshold() const override { return 16; }

  absl::Status Put(uint64_t offset, std::span<const std::byte> source) override {
    std::vector<std::byte> copy;
    if (source.size() <= copy_limit()) copy.assign(source.begin(), source.end());
    return Hold([=, this] { return Write(offset, copy.empty() ? source : copy); });
  }

  absl::Status Get(uint64_t offset, std::span<std::byte> destination) override {
    return Hold([=, this] { return Read(offset, destination); });
  }

  absl::Status FetchAdd(uint64_t offset, uint64_t addend, uint64_t* previous) override {
    return Change(offset, previous, [=](uint64_t word) { return word + addend; });
  }

  absl::Status CompareSwap(uint64_t offset, uint64_t expected, uint64_t desired,
                           uint64_t* previous) override {
    return Change(offset, previous,
                  [=](uint64_t word) { return word == expected ? desired : word; });
  }

  absl::StatusOr<bool> Flush() override {
    OSC_RETURN_IF_ERROR(status_);
    return held_.empty();
  }

  void RunSome() {
    for (const size_t kept = held_.size() / 2; held_.size() > kept; held_.pop_back()) {
      status_.Update(held_.back()());
    }
    if (held_.empty()) holders_.erase(this);
  }

 private:
  absl::Status Hold(std::function<absl::Status()> transfer) {
    held_.push_back(std::move(transfer));
    holders_.insert(this);
    return absl::OkStatus();
  }

  absl::Status Write(uint64_t offset, std::span<const std::byte> source) {
    if (memory_ == nullptr) return inner_->Put(offset, source);
    std::memcpy(memory_ + offset, source.data(), source.size());
    return absl::OkStatus();
  }

  absl::Status Read(uint64_t offset, std::span<std::byte> destination) {
    if (memory_ == nullptr) return inner_->Get(offset, destination);
    std::memcpy(destination.data(), memory_ + offset, destination.size());
    return absl::OkStatus();
  }

  // Under a lock on the program's file, so that like a NIC's it is not atomic against a CPU.
  template <typename Next>
  absl::Status Change(uint64_t offset, uint64_t* previous, Next next) {
    return Hold([=, this] {
      static const int program = open("/proc/self/exe", O_RDONLY | O_CLOEXEC);
      if (flock(program, LOCK_EX) != 0) return SystemError("flock");
      absl::Status status = Read(offset, std::as_writable_bytes(std::span(previous, 1)));
      const uint64_t word = next(*previous);
      if (word != *previous) status.Update(Write(offset, std::as_bytes(std::span(&word, 1))));
      flock(program, LOCK_UN);
      return status;
    });
  }

  std::unique_ptr<RemoteRegion> inner_;
  std::byte* memory_;
  size_t threshold_;
  std::set<DelayingRegion*>& holders_;
  absl::Status status_;
  std::vector<std::function<absl::Status()>> held_;
};

// The delay is at the receiving end, since what Send takes must arrive with no further call.
class DelayingTransport final : public transport::Transport, private transport::Inbox {
 public:
  DelayingTransport(std::unique_ptr<Transport> inner, bool has_atomics)
      : inner_(std::move(inner)), has_atomics_(has_atomics) {}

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
    if (!holders_.empty() && random_() % 4 == 0) {
      (*std::next(holders_.begin(), static_cast<ptrdiff_t>(random_() % holders_.size())))
          ->RunSome();
      happened = true;
    }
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
    return !cut_short_ && holders_.empty() && std::none_of(queues_.begin(), queues_.end(), holds) &&
           inner_->Arm();
  }

  void Disarm() override { inner_->Disarm(); }
  void Probe(PeerIndex peer) override { inner_->Probe(peer); }

  absl::StatusOr<std::unique_ptr<transport::LocalRegion>> Expose(
      std::span<std::byte> memory) override {
    OSC_ASSIGN_OR_RETURN(auto region, inner_->Expose(memory));
    if (region != nullptr) region = std::make_unique<OwnRegion>(std::move(region));
    return region;
  }

  bool has_atomics() const override { return has_atomics_; }

  absl::StatusOr<std::unique_ptr<transport::RemoteRegion>> Attach(PeerIndex peer,
                                                                  const std::string& key) override {
    transport::Reader reader(key);
    auto* memory = reader.Take<std::byte*>();
    std::unique_ptr<transport::RemoteRegion> inner;
    if (peer != transport::kSelf) {
      OSC_ASSIGN_OR_RETURN(inner, inner_->Attach(peer, reader.TakeRest()));
      if (inner == nullptr) return nullptr;
      memory = inner->mapped();
    }
    return std::make_unique<DelayingRegion>(std::move(inner), memory, random_() % 2 * 256,
                                            holders_);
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
  bool has_atomics_;
  std::map<PeerIndex, std::deque<Parcel>> queues_;
  std::set<DelayingRegion*> holders_;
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
      return std::make_unique<DelayingTransport>(std::move(inner), inner_name == "shm");
    }
    return Error(ErrorClass::kArg, "there is no transport '" + inner_name + "' to delay");
  };
  transport::Register({.name = kDelayingTransport, .priority = 1000, .open = open});
}

}  // namespace osc::conformance
