#include "transport/verbs/station.h"

#include <sys/mman.h>
#include <sys/random.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <cstring>
#include <fstream>

#include "absl/strings/numbers.h"
#include "transport/error.h"
#include "transport/settings.h"

namespace osc::transport::verbs {
namespace {

constexpr int kReceiveBuffers = 256;
// So many peers can send at full speed, before their adapters are told to wait and try again.
constexpr int kWindowsPerQueue = 4;
constexpr uint32_t kDatagramDepth = 128;
// A datagram arrives behind room for its global route header.
constexpr size_t kRouteHeaderSize = sizeof(ibv_grh);

absl::StatusOr<std::chrono::seconds> Timeout() {
  const std::chrono::seconds day = std::chrono::hours(24);
  int64_t count = 0;
  if (absl::SimpleAtoi(SettingValue("OSC_VERBS_TIMEOUT"), &count) && count > 0 &&
      count <= day.count()) {
    return std::chrono::seconds(count);
  }
  return BadSetting("OSC_VERBS_TIMEOUT", "a number of seconds from 1 to 86400");
}

absl::StatusOr<std::optional<std::chrono::milliseconds>> ResendTime() {
  const std::string value = SettingValue("OSC_VERBS_RESEND_MS");
  if (value.empty()) return std::nullopt;
  if (int count = 0; absl::SimpleAtoi(value, &count) && count > 0) {
    return std::chrono::milliseconds(count);
  }
  return BadSetting("OSC_VERBS_RESEND_MS", "a positive number of milliseconds");
}

// A mapping of a device's queues keeps the device open as a descriptor does.
void ReplaceDeviceMappings() {
  std::ifstream mappings("/proc/self/maps");
  for (std::string line; std::getline(mappings, line);) {
    char* begin = nullptr;
    char* end = nullptr;
    if (!line.contains(" /dev/infiniband/") ||
        std::sscanf(line.c_str(), "%p-%p", reinterpret_cast<void**>(&begin),
                    reinterpret_cast<void**>(&end)) != 2) {
      continue;
    }
    mmap(begin, static_cast<size_t>(end - begin), PROT_READ | PROT_WRITE,
         MAP_FIXED | MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  }
}

}  // namespace

absl::StatusOr<std::unique_ptr<Station>> Station::Open(PeerId self) {
  OSC_ASSIGN_OR_RETURN(const std::chrono::seconds timeout, Timeout());
  OSC_ASSIGN_OR_RETURN(const auto resend, ResendTime());
  OSC_ASSIGN_OR_RETURN(std::vector<Port> ports, ChoosePorts());
  std::unique_ptr<Station> station(new Station);
  station->self_ = self;
  station->timeout_ = timeout;
  Card& card = station->card_;
  if (getrandom(&card.secret, sizeof card.secret, 0) != sizeof card.secret) {
    return SystemError("getrandom");
  }
  card.ports_are_listed = PortsAreListed();
  for (Port& port : ports) {
    const std::string name = port.name;
    auto adapter = Adapter::Open(std::move(port), {timeout, resend});
    if (!adapter.ok()) return WithContext(name, adapter.status());
    card.ports[card.rails++] = (*adapter)->address();
    station->rails_.push_back(std::make_unique<Rail>(*std::move(adapter)));
  }
  OSC_RETURN_IF_ERROR(WithContext(station->main_adapter().port().name, station->OpenMainRail()));
  return station;
}

absl::Status Station::OpenMainRail() {
  const Port& port = main_adapter().port();
  const int buffers = std::min({kReceiveBuffers, port.device.max_srq_wr, port.device.max_cqe});
  card_.window = static_cast<uint32_t>(std::max(buffers / kWindowsPerQueue, 2));
  OSC_RETURN_IF_ERROR(arrivals_.Open(port.context.get(), buffers));
  OSC_ASSIGN_OR_RETURN(receive_buffers_,
                       Slab::Create(main_adapter(), static_cast<size_t>(buffers) * kBufferSize));
  // With some buffers of each size from the start, a pool that cannot grow only slows things down.
  for (const size_t size : {kMaxInline, kBufferSize}) {
    OSC_RETURN_IF_ERROR(rails_[0]->PoolFor(size).Grow());
  }
  ibv_srq_init_attr wanted{};
  wanted.attr.max_wr = static_cast<uint32_t>(buffers);
  wanted.attr.max_sge = 1;
  receives_.reset(Ibv().create_srq(main_adapter().domain(), &wanted));
  if (receives_ == nullptr) return LockedMemoryError("ibv_create_srq");
  for (int buffer = 0; buffer < buffers; ++buffer) {
    OSC_RETURN_IF_ERROR(Offer(static_cast<uint64_t>(buffer)));
  }

  OSC_ASSIGN_OR_RETURN(QueuePair pair, NewReceivingPair(IBV_QPT_UD, kDatagramDepth));
  card_.datagram_pair = pair.number();
  datagrams_.emplace(*rails_[0], [this](const absl::Status& why) { datagram_failure_ = why; });
  datagrams_->Adopt(std::move(pair));
  datagrams_->Start();
  card_.door = door_.emplace(port).address();
  return absl::OkStatus();
}

absl::StatusOr<std::shared_ptr<const Registration>> Station::Register(
    std::span<const std::byte> memory, int access) const {
  auto registration = std::make_shared<Registration>();
  for (const auto& rail : rails_) {
    OSC_ASSIGN_OR_RETURN(registration->emplace_back(), rail->adapter().Register(memory, access));
  }
  return registration;
}

absl::StatusOr<QueuePair> Station::NewReceivingPair(ibv_qp_type type, uint32_t depth) {
  return main_adapter().NewPair(type, depth, receives_.get(), arrivals_.get());
}

absl::Status Station::Greet(ibv_ah* path, uint32_t pair, const Greeting& greeting) {
  if (std::byte* const bytes = datagrams_->AddMessage(IBV_WR_SEND, sizeof greeting)) {
    std::memcpy(bytes, &greeting, sizeof greeting);
    Work& work = datagrams_->last();
    work.path = path;
    work.remote_address = pair;
    work.remote_key = kDatagramKey;
    datagrams_->Post();
  }
  return datagram_failure_;
}

std::span<const std::byte> Station::BytesOf(const ibv_wc& arrival) const {
  return {receive_buffers_.data() + arrival.wr_id * kBufferSize, arrival.byte_len};
}

std::optional<Greeting> Station::GreetingIn(const ibv_wc& arrival) const {
  Greeting greeting;
  if (arrival.qp_num != card_.datagram_pair ||
      arrival.byte_len != kRouteHeaderSize + sizeof greeting) {
    return std::nullopt;
  }
  std::memcpy(&greeting, BytesOf(arrival).data() + kRouteHeaderSize, sizeof greeting);
  const Secret& secret = greeting.secret_of_receiver;
  if (((secret[0] ^ card_.secret[0]) | (secret[1] ^ card_.secret[1])) != 0) return std::nullopt;
  return greeting;
}

absl::Status Station::Offer(uint64_t buffer) {
  ibv_sge part = {reinterpret_cast<uintptr_t>(receive_buffers_.data()) + buffer * kBufferSize,
                  kBufferSize, receive_buffers_.key()};
  ibv_recv_wr request = {.wr_id = buffer, .next = nullptr, .sg_list = &part, .num_sge = 1};
  ibv_recv_wr* refused = nullptr;
  return Check(ibv_post_srq_recv(receives_.get(), &request, &refused), "ibv_post_srq_recv");
}

absl::Status Station::Recycle(std::span<const ibv_wc> arrivals) {
  for (const ibv_wc& arrival : arrivals) OSC_RETURN_IF_ERROR(Offer(arrival.wr_id));
  return absl::OkStatus();
}

void Station::LeaveToParent() {
  left_to_parent_ = true;
  door_.reset();
  close(arrivals_.descriptor());
  for (const auto& rail : rails_) {
    ibv_context& context = *rail->adapter().port().context;
    close(rail->adapter().completions().descriptor());
    close(std::exchange(context.async_fd, -1));
    // A region that the child destroys then cannot deregister the parent's memory.
    close(std::exchange(context.cmd_fd, -1));
  }
  ReplaceDeviceMappings();
}

void Station::Progress() {
  for (const auto& rail : rails_) news_ = rail->Progress() || news_;
}

}  // namespace osc::transport::verbs
