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
