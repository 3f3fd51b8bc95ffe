#include "transport/verbs/region.h"

#include <sched.h>

#include <algorithm>
#include <bitset>

#include "transport/error.h"
#include "transport/wire.h"

namespace osc::transport::verbs {
namespace {

// From this size on, registering a buffer for one transfer costs less than copying it.
constexpr size_t kRegistrationThreshold = 256 << 10;
constexpr size_t kStripeThreshold = 128 << 10;
constexpr size_t kStripeAlignment = 4096;
// An adapter fetches each part of a gather list by itself, so shorter parts are copied together.
constexpr size_t kShortestGathered = 128;
// Shorter runs cost less packed into the stream than as a work request each.
constexpr size_t kShortestRun = 1024;
// Work is held back for a doorbell only until this much has gathered.
constexpr size_t kMostHeldRequests = 127;
constexpr size_t kMostHeldBytes = 64 << 10;

struct Key {
  uint64_t address;
  std::array<uint32_t, kMaxRails> remote_keys;
};

uintptr_t AddressOf(const void* pointer) { return reinterpret_cast<uintptr_t>(pointer); }

class Exposed final : public LocalRegion {
 public:
  Exposed(ExposedRanges& ranges, std::span<std::byte> memory,
          std::shared_ptr<const Registration> registration)
      : ranges_(ranges), data_(memory.data()) {
    range_.begin = AddressOf(data_);
    range_.end = range_.begin + memory.size();
    range_.registration = std::move(registration);
    ranges_.Add(range_);
  }
  ~Exposed() override { ranges_.Remove(range_); }

  std::byte* data() const override { return data_; }

  std::string key() const override {
    Key key = {.address = range_.begin, .remote_keys = {}};
    std::ranges::transform(*range_.registration, key.remote_keys.begin(),
                           [](const Handle<ibv_mr>& region) { return region->rkey; });
    return Writer().Add(key).bytes();
  }

 private:
  ExposedRanges& ranges_;
  std::byte* const data_;
  ExposedRanges::Range range_;
};

class Attached final : public RemoteRegion {
 public:
  Attached(std::function<Connection&()> connect, const Key& key)
      : connect_(std::move(connect)), key_(key) {}

  // The adapter cannot be told to drop single requests, so this waits for those that use the
  // caller's memory. That takes no help from the peer's process, and ends if the peer is gone.
  ~Attached() override {
    while (tally_.unfinished != 0 && !connection_->station().left_to_parent()) {
      for (Lane& lane : connection_->lanes()) lane.queue.Cancel(tally_);
      if (tally_.unfinished == 0) break;
      sched_yield();
      connection_->station().Progress();
      connection_->Probe();
    }
  }

  size_t direct_threshold() const override { return 0; }
  size_t copy_limit() const override { return kMaxInline; }
  size_t run_threshold() const override { return kShortestRun; }

  absl::Status Put(uint64_t offset, std::span<const std::byte> source) override {
    const iovec part = {const_cast<std::byte*>(source.data()), source.size()};
    return PutGathered(offset, {&part, 1});
  }

  absl::Status Get(uint64_t offset, std::span<std::byte> destination) override {
    const iovec part = {destination.data(), destination.size()};
    return GetScattered(offset, {&part, 1});
  }

  absl::Status PutGathered(uint64_t offset, std::span<const iovec> sources) override {
    if (Usable()) Transfer(IBV_WR_RDMA_WRITE, offset, sources);
    return Outcome();
  }

  absl::Status GetScattered(uint64_t offset, std::span<const iovec> destinations) override {
    if (Usable()) Transfer(IBV_WR_RDMA_READ, offset, destinations);
    return Outcome();
  }

  absl::Status FetchAdd(uint64_t offset, uint64_t addend, uint64_t* previous) override {
    return Atomic(IBV_WR_ATOMIC_FETCH_AND_ADD, offset, addend, 0, previous);
  }

  absl::Status CompareSwap(uint64_t offset, uint64_t expected, uint64_t desired,
                           uint64_t* previous) override {
    return Atomic(IBV_WR_ATOMIC_CMP_AND_SWP, offset, expected, desired, previous);
  }

  // A write's completion means that the peer's adapter has the data, not that its memory does. A
  // read through the same adapter cannot pass it on the bus.
  absl::StatusOr<bool> Flush() override {
    if (ends_with_write_.any() && Usable()) {
      for (Lane& lane : connection_->lanes()) {
        if (!ends_with_write_[lane.rail]) continue;
        Work& work = Add(lane, IBV_WR_RDMA_READ, 0, 1, /*borrows=*/false);
        work.remote_address = lane.remote.scratch_address;
        work.remote_key = lane.remote.scratch_key;
        work.place = Work::Place::kRegistered;
        work.parts.push_back(lane.queue.rail().adapter().scratch());
      }
    }
    return PostAndTest(tally_.unfinished);
  }

  absl::StatusOr<bool> FlushLocal() override { return PostAndTest(tally_.borrowing); }

 private:
  using Lane = Connection::Lane;

  bool Usable() {
    if (connection_ == nullptr) [[unlikely]] {
      connection_ = &connect_();
      connection_->Open();
    }
    if (!connection_->failure().ok()) tally_.failure.Update(connection_->failure());
    return tally_.failure.ok();
  }

  // An error frees the caller's buffers, so it has to wait until no rail uses them.
  absl::Status Outcome() const { return tally_.borrowing == 0 ? tally_.failure : absl::OkStatus(); }

  void Post() {
    for (Lane& lane : connection_->lanes()) lane.queue.Post();
    held_bytes_ = 0;
  }

  absl::StatusOr<bool> PostAndTest(const size_t& awaited) {
    if (tally_.unfinished != 0) Post();
    OSC_RETURN_IF_ERROR(Outcome());
    return awaited == 0;
  }

  void PostIfDue(size_t added_bytes) {
    held_bytes_ += added_bytes;
    if (held_bytes_ >= kMostHeldBytes || main_lane().queue.held() >= kMostHeldRequests) Post();
  }

  Lane& main_lane() const { return connection_->lanes().front(); }

  Work& Add(Lane& lane, ibv_wr_opcode opcode, uint64_t offset, size_t size, bool borrows) {
    Work& work = lane.queue.Add(opcode, static_cast<uint32_t>(size));
    work.remote_address = key_.address + offset;
    work.remote_key = key_.remote_keys[lane.rail];
    work.CountIn(tally_, borrows);
    ends_with_write_[lane.rail] = work.writes();
    return work;
  }

  absl::Status Atomic(ibv_wr_opcode opcode, uint64_t offset, uint64_t operand, uint64_t replacement,
                      uint64_t* previous) {
    // The peer's adapter would answer by closing the pair.
    if ((key_.address + offset) % sizeof(uint64_t) != 0) {
      return Error(ErrorClass::kDisp, "an adapter's atomics need a word aligned to 8 bytes");
    }
    if (!Usable()) return Outcome();
    Work& work = Add(main_lane(), opcode, offset, sizeof(uint64_t), previous != nullptr);
    work.place = Work::Place::kBounced;
    work.operand = operand;
    work.replacement = replacement;
    if (previous != nullptr) work.parts.push_back({AddressOf(previous), sizeof *previous, 0});
    PostIfDue(sizeof(uint64_t));
    return Outcome();
  }

  void Transfer(ibv_wr_opcode opcode, uint64_t offset, std::span<const iovec> parts) {
    size_t size = 0;
    uintptr_t begin = UINTPTR_MAX;
    uintptr_t end = 0;
    for (const iovec& part : parts) {
      if (part.iov_len == 0) continue;
      size += part.iov_len;
      begin = std::min(begin, AddressOf(part.iov_base));
      end = std::max(end, AddressOf(part.iov_base) + part.iov_len);
    }
    if (size == 0) return;
    if (opcode == IBV_WR_RDMA_WRITE && size <= kMaxInline) {
      std::byte* to = Add(main_lane(), opcode, offset, size, /*borrows=*/false).held.data();
      for (const iovec& part : parts) {
        to = std::copy_n(static_cast<const std::byte*>(part.iov_base), part.iov_len, to);
      }
    } else if (const auto registration = RegistrationFor(opcode, parts.size(), size, begin, end)) {
      AddRegistered(opcode, offset, parts, size, registration);
    } else {
      Cursor cursor = {.parts = parts};
      const size_t piece = std::min(kBufferSize, main_lane().max_message);
      for (size_t done = 0; done < size;) {
        done += AddPiece(main_lane(), opcode, offset + done, cursor, std::min(piece, size - done),
                         nullptr);
      }
    }
    PostIfDue(size);
  }

  // Null if the transfer is to go through bounce buffers.
  std::shared_ptr<const Registration> RegistrationFor(ibv_wr_opcode opcode, size_t parts,
                                                      size_t size, uintptr_t begin, uintptr_t end) {
    if (parts > 1 && size / parts < kShortestGathered) return nullptr;
    Station& station = connection_->station();
    if (const auto* const range = station.exposed().Find(begin, end)) return range->registration;
    if (size < kRegistrationThreshold || size != end - begin) return nullptr;
    // It ends with the transfer, since nothing tells when the caller frees the buffer.
    return station
        .Register({reinterpret_cast<const std::byte*>(begin), size},
                  opcode == IBV_WR_RDMA_READ ? IBV_ACCESS_LOCAL_WRITE : 0)
        .value_or(nullptr);
  }

  struct Cursor {
    std::span<const iovec> parts;
    size_t used_of_first = 0;
  };

  void AddRegistered(ibv_wr_opcode opcode, uint64_t offset, std::span<const iovec> parts,
                     size_t size, const std::shared_ptr<const Registration>& registration) {
    std::deque<Lane>& lanes = connection_->lanes();
    const size_t stripe =
        size < kStripeThreshold ? size : size / lanes.size() / kStripeAlignment * kStripeAlignment;
    Cursor cursor = {.parts = parts};
    size_t done = 0;
    for (Lane& lane : lanes) {
      const size_t end = &lane == &lanes.back() ? size : std::min(size, done + stripe);
      while (done < end) {
        done += AddPiece(lane, opcode, offset + done, cursor,
                         std::min<size_t>(end - done, lane.max_message), registration);
      }
    }
  }

  // Adds one work request for up to `limit` bytes, and returns how many it has.
  size_t AddPiece(Lane& lane, ibv_wr_opcode opcode, uint64_t offset, Cursor& cursor, size_t limit,
                  const std::shared_ptr<const Registration>& registration) {
    const bool direct = registration != nullptr;
    const size_t max_parts = direct ? lane.queue.rail().adapter().max_parts() : SIZE_MAX;
    const uint32_t key = direct ? (*registration)[lane.rail]->lkey : 0;
    Work& work = Add(lane, opcode, offset, 0, /*borrows=*/true);
    work.place = direct ? Work::Place::kRegistered : Work::Place::kBounced;
    work.registration = registration;
    while (work.size < limit && work.parts.size() < max_parts) {
      const iovec& part = cursor.parts[0];
      const auto length =
          static_cast<uint32_t>(std::min(limit - work.size, part.iov_len - cursor.used_of_first));
      if (length != 0) {
        work.parts.push_back({AddressOf(part.iov_base) + cursor.used_of_first, length, key});
      }
      work.size += length;
      cursor.used_of_first += length;
      if (cursor.used_of_first == part.iov_len) cursor = {.parts = cursor.parts.subspan(1)};
    }
    return work.size;
  }

  const std::function<Connection&()> connect_;
  const Key key_;
  Connection* connection_ = nullptr;
  Tally tally_;
  std::bitset<kMaxRails> ends_with_write_;
  size_t held_bytes_ = 0;
};

}  // namespace

absl::StatusOr<std::unique_ptr<LocalRegion>> ExposeRegion(Station& station,
                                                          std::span<std::byte> memory) {
  const uintptr_t begin = AddressOf(memory.data());
  std::shared_ptr<const Registration> registration;
  if (const auto* const outer = station.exposed().Find(begin, begin + memory.size())) {
    registration = outer->registration;
  } else {
    OSC_ASSIGN_OR_RETURN(
        registration,
        station.Register(memory, IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE |
                                     IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_ATOMIC));
  }
  return std::make_unique<Exposed>(station.exposed(), memory, std::move(registration));
}

absl::StatusOr<std::unique_ptr<RemoteRegion>> AttachRegion(std::function<Connection&()> connect,
                                                           const std::string& key) {
  if (key.size() != sizeof(Key)) return Error(ErrorClass::kOther, "a malformed verbs key");
  return std::make_unique<Attached>(std::move(connect), Reader(key).Take<Key>());
}

}  // namespace osc::transport::verbs
