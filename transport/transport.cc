#include "transport/transport.h"

#include <algorithm>

#include "transport/error.h"

namespace osc::transport {
namespace {

std::vector<Component>& Registry() {
  static auto& components = *new std::vector<Component>;
  return components;
}

absl::Status NoDirectAccess() {
  return Error(ErrorClass::kOther, "the transport cannot reach this region directly");
}

}  // namespace

absl::Status RemoteRegion::Put(uint64_t /*offset*/, std::span<const std::byte> /*source*/) {
  return NoDirectAccess();
}

absl::Status RemoteRegion::Get(uint64_t /*offset*/, std::span<std::byte> /*destination*/) {
  return NoDirectAccess();
}

absl::Status RemoteRegion::PutGathered(uint64_t offset, std::span<const iovec> sources) {
  for (const iovec& part : sources) {
    OSC_RETURN_IF_ERROR(Put(offset, {static_cast<const std::byte*>(part.iov_base), part.iov_len}));
    offset += part.iov_len;
  }
  return absl::OkStatus();
}

absl::Status RemoteRegion::GetScattered(uint64_t offset, std::span<const iovec> destinations) {
  for (const iovec& part : destinations) {
    OSC_RETURN_IF_ERROR(Get(offset, {static_cast<std::byte*>(part.iov_base), part.iov_len}));
    offset += part.iov_len;
  }
  return absl::OkStatus();
}

absl::Status RemoteRegion::FetchAdd(uint64_t /*offset*/, uint64_t /*addend*/,
                                    uint64_t* /*previous*/) {
  return NoDirectAccess();
}

absl::Status RemoteRegion::CompareSwap(uint64_t /*offset*/, uint64_t /*expected*/,
                                       uint64_t /*desired*/, uint64_t* /*previous*/) {
  return NoDirectAccess();
}

absl::StatusOr<std::unique_ptr<LocalRegion>> Transport::Allocate(size_t /*size*/) {
  return nullptr;
}

absl::StatusOr<std::unique_ptr<LocalRegion>> Transport::Expose(std::span<std::byte> /*memory*/) {
  return nullptr;
}

absl::StatusOr<std::unique_ptr<RemoteRegion>> Transport::Attach(PeerIndex /*peer*/,
                                                                const std::string& /*key*/) {
  return nullptr;
}

bool Register(Component component) {
  std::vector<Component>& components = Registry();
  const auto place =
      std::find_if(components.begin(), components.end(),
                   [&](const Component& other) { return other.priority < component.priority; });
  components.insert(place, std::move(component));
  return true;
}

const std::vector<Component>& Components() { return Registry(); }

}  // namespace osc::transport
