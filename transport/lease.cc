// Direct transfers to a dynamic window. The origin borrows the key of the attached region for one
// transfer, and the target keeps the region exposed until the key is back. So no key goes stale.
#include <algorithm>
#include <array>
#include <cstring>

#include "transport/error.h"
#include "transport/port.h"
#include "transport/wire.h"

namespace osc::transport {
namespace {

// The region's address and its key, padded. An empty key leaves the transfer to the stream.
constexpr size_t kLeaseSize = 512;

constexpr uint64_t kStep = 4 * kMaxBulkSize;

void CopyMapped(std::byte* mapped, const Place& place, const Source& source) {
  Pack(source.pattern, source.base, place.position, {mapped, place.size});
}

void CopyMapped(const std::byte* mapped, const Place& place, const Destination& destination) {
  Unpack(destination.pattern, destination.base, place.position, {mapped, place.size});
}

}  // namespace

template <typename Byte>
absl::StatusOr<bool> Route::TryLeased(const Access& target, const Buffer<Byte>& buffer) {
  const uint64_t begin = target.offset + static_cast<uint64_t>(target.pattern.begin);
  std::array<std::byte, kLeaseSize> lease;
  Store(Store(Send({.kind = Kind::kLease, .flags = kFetch, .size = 2 * sizeof(uint64_t)}), begin),
        target.size);
  Expect(lease.data(), lease.size());
  OSC_RETURN_IF_ERROR(Await(ReplyTicket(0)));
  Reader reader(lease);
  const auto address = reader.Take<uint64_t>();
  const std::string key = reader.TakeText();
  if (key.empty()) return false;

  auto region = port_.Attach(rank_, key).value_or(nullptr);
  const bool usable = region != nullptr &&
                      (region->mapped() != nullptr || target.size >= region->direct_threshold());
  leases_ = region != nullptr;
  contested_ = leases_ && (region->mapped() != nullptr || Direct::Blocks(*region));
  absl::Status status;
  for (uint64_t done = 0; usable && status.ok() && done < target.size; done += kStep) {
    if (done != 0) port_.engine().Intermission();
    const Place place = {begin - address, Pattern::Bytes(target.size), done,
                         std::min(kStep, target.size - done)};
    if (region->mapped() != nullptr) {
      CopyMapped(region->mapped() + place.offset + done, place, buffer);
      continue;
    }
    status = NameRank(StartRuns(*region, place, buffer));
    if (status.ok()) status = port_.AwaitRegion(rank_, region);
  }
  // A region that has withdrawn its direct path leaves the transfer to the stream.
  const bool withdrawn = !status.ok() && target.size < region->direct_threshold();
  if (withdrawn) leases_ = false;
  region.reset();
  if (port_.status().ok()) {
    Store(Tell({.kind = Kind::kLeaseEnd, .size = sizeof address}), address);
  }
  if (withdrawn) return false;
  OSC_RETURN_IF_ERROR(status);
  return usable;
}

template absl::StatusOr<bool> Route::TryLeased(const Access&, const Source&);
template absl::StatusOr<bool> Route::TryLeased(const Access&, const Destination&);

void Server::Lease(Reader reader) {
  const auto begin = reader.Take<uint64_t>();
  const auto [address, region] = port_.ExposeAttached(rank_, begin, reader.Take<uint64_t>());
  Writer lease;
  if (region != nullptr) lease.Add(address).AddText(region->key());
  std::byte* const reply = Reply(kLeaseSize);
  std::memset(reply, 0, kLeaseSize);
  if (region == nullptr || lease.bytes().size() > kLeaseSize) return;
  std::memcpy(reply, lease.bytes().data(), lease.bytes().size());
  leased_.push_back({address, region});
}

void Server::EndLease(Reader reader) {
  const auto address = reader.Take<uint64_t>();
  const auto lease = std::find_if(leased_.begin(), leased_.end(),
                                  [&](const auto& each) { return each.address == address; });
  if (lease == leased_.end()) return Reject("the end of a lease that it does not hold");
  leased_.erase(lease);
}

}  // namespace osc::transport
