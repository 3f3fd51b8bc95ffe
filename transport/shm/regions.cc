#include "transport/shm/regions.h"

#include <sys/uio.h>

#include <cerrno>

#include "transport/error.h"
#include "transport/wire.h"

namespace osc::transport::shm {
namespace {

// Below this, the ring is faster than a system call that must pin pages.
constexpr size_t kKernelThreshold = 8192;
// A process id cannot be freed and come round to a stranger in this time.
constexpr std::chrono::milliseconds kProofLife(1);
constexpr size_t kRecentChunks = 8;

struct Key {
  uint64_t address;
  // Its chunk size is zero for memory outside the heap.
  HeapLocation location;
};

class Local final : public LocalRegion {
 public:
  Local(Heap& heap, std::span<std::byte> memory, bool owned)
      : heap_(heap), memory_(memory), owned_(owned) {}
  ~Local() override {
    if (owned_) heap_.Free(memory_);
  }

  std::byte* data() const override { return memory_.data(); }
  std::string key() const override {
    const Key key = {reinterpret_cast<uintptr_t>(data()),
                     heap_.Locate(memory_).value_or(HeapLocation{})};
    return Writer().Add(key).bytes();
  }

 private:
  Heap& heap_;
  std::span<std::byte> memory_;
  bool owned_;
};

class Mapped final : public RemoteRegion {
 public:
  Mapped(std::shared_ptr<Mapping> chunk, uint64_t within)
      : chunk_(std::move(chunk)), within_(within) {}
  std::byte* mapped() const override { return chunk_->data() + within_; }

 private:
  std::shared_ptr<Mapping> chunk_;
  uint64_t within_;
};

iovec RemotePart(uint64_t address, size_t size) { return {reinterpret_cast<void*>(address), size}; }

bool HoldsId(pid_t pid, uint64_t address, PeerId id) {
  PeerId found = 0;
  const iovec local = {&found, sizeof found};
  const iovec remote = RemotePart(address, sizeof found);
  return process_vm_readv(pid, &local, 1, &remote, 1, 0) == sizeof found && found == id;
}

class ThroughKernel final : public RemoteRegion {
 public:
  ThroughKernel(pid_t pid, PeerId id, uint64_t id_address, uint64_t address,
                Clock::time_point& proved)
      : pid_(pid), id_(id), id_address_(id_address), address_(address), proved_(proved) {}

  size_t direct_threshold() const override { return forbidden_ ? SIZE_MAX : kKernelThreshold; }
  size_t copy_limit() const override { return SIZE_MAX; }
  absl::Status Put(uint64_t offset, std::span<const std::byte> source) override {
    // The peer may have died and its process id gone to a stranger.
    OSC_RETURN_IF_ERROR(CheckId());
    return Move(process_vm_writev, offset, const_cast<std::byte*>(source.data()), source.size());
  }
  absl::Status Get(uint64_t offset, std::span<std::byte> destination) override {
    OSC_RETURN_IF_ERROR(Move(process_vm_readv, offset, destination.data(), destination.size()));
    return CheckId();
  }

 private:
  static absl::Status Ended() { return Error(ErrorClass::kProcAborted, "its process has ended"); }

  // A filter or a change of user may forbid the calls at any time. The stream then takes over.
  void NoteIfForbidden() { forbidden_ = errno == EPERM || errno == ENOSYS || errno == EACCES; }

  absl::Status CheckId() {
    const Clock::time_point now = Clock::now();
    if (now - proved_ < kProofLife) return absl::OkStatus();
    errno = 0;
    if (HoldsId(pid_, id_address_, id_)) {
      proved_ = now;
      return absl::OkStatus();
    }
    NoteIfForbidden();
    return Ended();
  }

  absl::Status Move(decltype(&process_vm_readv) call, uint64_t offset, std::byte* data,
                    size_t size) {
    for (size_t done = 0; done < size;) {
      const iovec local = {data + done, size - done};
      const iovec remote = RemotePart(address_ + offset + done, size - done);
      const ssize_t moved = call(pid_, &local, 1, &remote, 1, 0);
      if (moved <= 0) {
        NoteIfForbidden();
        return errno == ESRCH ? Ended() : SystemError("copy between processes");
      }
      done += static_cast<size_t>(moved);
    }
    return absl::OkStatus();
  }

  pid_t pid_;
  PeerId id_;
  uint64_t id_address_;
  uint64_t address_;
  Clock::time_point& proved_;
  bool forbidden_ = false;
};

}  // namespace

std::unique_ptr<LocalRegion> MakeLocalRegion(Heap& heap, std::span<std::byte> memory, bool owned) {
  return std::make_unique<Local>(heap, memory, owned);
}

absl::StatusOr<std::unique_ptr<RemoteRegion>> PeerMemory::Attach(const std::string& key_bytes) {
  const auto key = Reader(key_bytes).Take<Key>();
  if (key.location.chunk_size != 0) {
    OSC_ASSIGN_OR_RETURN(auto chunk, MapChunk(key.location));
    return std::make_unique<Mapped>(std::move(chunk), key.location.within);
  }
  if (!kernel_allows_.has_value()) {
    // A filter may forbid either call alone. Writing nothing asks about the second.
    kernel_allows_ = id_address_ != 0 && HoldsId(heap_.pid, id_address_, id_) &&
                     process_vm_writev(heap_.pid, nullptr, 0, nullptr, 0, 0) == 0;
  }
  if (!*kernel_allows_) return nullptr;
  return std::make_unique<ThroughKernel>(heap_.pid, id_, id_address_, key.address, proved_);
}

absl::StatusOr<std::shared_ptr<Mapping>> PeerMemory::MapChunk(const HeapLocation& location) {
  if (auto chunk = chunks_[location.chunk_offset].lock()) return chunk;
  absl::erase_if(chunks_, [](const auto& entry) { return entry.second.expired(); });
  OSC_ASSIGN_OR_RETURN(const Descriptor file, heap_.Open());
  OSC_ASSIGN_OR_RETURN(Mapping mapping,
                       Mapping::Of(file, location.chunk_offset, location.chunk_size));
  auto chunk = std::make_shared<Mapping>(std::move(mapping));
  chunks_[location.chunk_offset] = chunk;
  recent_.push_back(chunk);
  if (recent_.size() > kRecentChunks) recent_.pop_front();
  return chunk;
}

}  // namespace osc::transport::shm
