// Feeds a rank's incoming stream, through the real link, port, server, route and handlers. The rank
// has a window between guard pages, and gets outstanding. Whatever arrives, it may write only to
// the window and to those gets' buffers, and must come to rest.
//
// An input's first byte chooses the window's kind and how the rest is cut into deliveries.
#include <sys/mman.h>

#include <array>
#include <cstdint>
#include <vector>

#include "reliability/fuzz/coverage.h"
#include "reliability/fuzz/pair.h"
#include "reliability/fuzz/seeds.h"

namespace osc::reliability {
namespace {

constexpr size_t kWindowBytes = 64 * 1024;
constexpr int64_t kBulkCells = 2100;
constexpr uint8_t kDynamic = 1;

// At a fixed place, since inputs for a dynamic window hold addresses.
std::byte* MemoryOf(int rank) {
  static std::byte* const arena = [] {
    void* const wanted = reinterpret_cast<void*>(uintptr_t{1} << 45);
    void* const start =
        mmap(wanted, 5 * kWindowBytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    Require(start != MAP_FAILED, "there is memory for the windows");
    auto* const bytes = static_cast<std::byte*>(start);
    for (const size_t part : {1U, 3U}) {
      mprotect(bytes + part * kWindowBytes, kWindowBytes, PROT_READ | PROT_WRITE);
    }
    return bytes;
  }();
  return arena + static_cast<size_t>(2 * rank + 1) * kWindowBytes;
}

class Scene {
 public:
  explicit Scene(bool dynamic) : dynamic_(dynamic) {
    pair_.OnBoth([&](const World& world) {
      std::byte* const memory = MemoryOf(world.rank());
      auto& window = windows_[static_cast<size_t>(world.rank())];
      OSC_ASSIGN_OR_RETURN(window, dynamic ? UntypedWindow::CreateDynamic(world)
                                           : UntypedWindow::Create(world, memory, kWindowBytes, 1));
      return dynamic ? window->Attach(memory, kWindowBytes) : absl::OkStatus();
    });
    UntypedWindow& window = *windows_[0];
    absl::Status status = window.Lock(LockType::kShared, 1, kNoCheck);
    for (int i = 0; i < 3; ++i) status.Update(window.GetBytes(small_.data(), 8, 1, StartOf(1)));
    status.Update(window.Get({spread_.data(), 1, column_}, {1, StartOf(1), 4, cell_}));
    status.Update(window.GetBytes(large_.data(), 8 * large_.size(), 1, StartOf(1)));
    Require(status.ok(), "the gets start");
    pair_.world(0).Progress();
  }

  void Feed(std::string stream, size_t delivery_size) {
    Pair::inbox(0) = std::move(stream);
    Pair::SetDeliverySize(delivery_size);
    const CountCoverage counted;
    while (pair_.world(0).Progress()) {
    }
    // Lets in whatever was held back behind this rank's own lock.
    windows_[0]->Unlock(0).IgnoreError();
    while (pair_.world(0).Progress()) {
    }
  }
  void HoldOwnLock() { Require(windows_[0]->Lock(LockType::kExclusive, 0).ok(), "it is free"); }

  // What rank 1 sends for some calls that do not wait, or with none, in answer to the gets.
  std::string Record(int script) {
    if (script != 0) Pair::inbox(1).clear();
    Require(script == 0 || Play(script).ok(), "the script runs");
    while (pair_.world(1).Progress()) {
    }
    return Pair::inbox(0);
  }
  static constexpr int kScripts = 10;

 private:
  int64_t StartOf(int rank) const {
    return dynamic_ ? reinterpret_cast<intptr_t>(MemoryOf(rank)) : 0;
  }

  // Several of each kind in a row, which may share a record.
  absl::Status SendSmallRequests(int64_t end) {
    UntypedWindow& window = *windows_[1];
    constexpr ElementType kType = ElementType::kInt64;
    absl::Status status;
    for (int i = 0; i < 16; ++i) {
      const int64_t at = end - 8 - 8 * (i % 4);
      status.Update(i < 4   ? window.PutBytes(large_.data(), 8, 0, at)
                    : i < 8 ? window.GetBytes(small_.data(), 8, 0, at)
                    : i < 12
                        ? window.AccumulateOne(large_.data(), kType, 0, at, Op::kSum)
                        : window.FetchAndOp(large_.data(), small_.data(), kType, 0, at, Op::kSum));
    }
    // One byte out on either side. Only a dynamic window's origin lets these through.
    window.PutBytes(large_.data(), 8, 0, end - 7).IgnoreError();
    window.GetBytes(small_.data(), 8, 0, StartOf(0) - 1).IgnoreError();
    return status;
  }

  absl::Status Play(int script) {
    UntypedWindow& window = *windows_[1];
    const int64_t end = StartOf(0) + static_cast<int64_t>(kWindowBytes);
    const Origin four = {large_.data(), 4, cell_};
    const Target contiguous = {0, end - 32, 4, cell_};
    const Target strided = {0, end - 56, 1, column_};
    const Result result = {&large_[8], 4, cell_};
    OSC_RETURN_IF_ERROR(window.Lock(script % 2 == 0 ? LockType::kShared : LockType::kExclusive, 0));
    switch (script) {
      case 1:
        OSC_RETURN_IF_ERROR(window.Put(four, contiguous));
        return window.Get(result, contiguous);
      case 2:
        OSC_RETURN_IF_ERROR(window.Put(four, strided));
        return window.Get(result, strided);
      case 3:
        OSC_RETURN_IF_ERROR(window.Accumulate(four, contiguous, Op::kSum));
        return window.GetAccumulate(four, result, strided, Op::kMax);
      case 4:
        return window.CompareAndSwap(&large_[0], &large_[1], &large_[2], ElementType::kInt64, 0,
                                     end - 8);
      case 5:
        return window.PutBytes(large_.data(), 8 * kBulkCells, 0, end - 8 * kBulkCells);
      case 6:
        return window.GetBytes(large_.data(), 8 * kBulkCells, 0, end - 8 * kBulkCells);
      case 7:
        return window.Post(std::array{0});
      case 8:
        return SendSmallRequests(end);
      default:
        windows_[1].reset();
        return absl::OkStatus();
    }
  }

  const bool dynamic_;
  const Layout cell_ = Layout::Of<int64_t>();
  const Layout column_ = Layout::Strided(4, 1, 2, cell_).value();
  std::vector<int64_t> small_ = std::vector<int64_t>(1);
  std::vector<int64_t> spread_ = std::vector<int64_t>(7);
  std::vector<int64_t> large_ = std::vector<int64_t>(kBulkCells);
  Pair pair_;
  std::array<std::optional<UntypedWindow>, 2> windows_;
};

// Each kind of record with a body of zeros, for those that the scripts do not reach.
void SaveBareRecords(const std::string& opening) {
  for (size_t kind = 0; kind < transport::kKindCount; ++kind) {
    const transport::Record record = {.kind = static_cast<transport::Kind>(kind), .size = 24};
    SaveSeed(opening + transport::Writer().Add(record).bytes() + std::string(record.size, '\0'));
  }
}

void SaveSeeds() {
  for (const char kind : {char{0}, char{kDynamic}}) {
    for (int script = 0; script < Scene::kScripts; ++script) {
      const std::string seed = kind + Scene(kind == kDynamic).Record(script);
      SaveSeed(seed);
      if (script == 7) SaveBareRecords(seed);
    }
  }
}

}  // namespace
}  // namespace osc::reliability

extern "C" int LLVMFuzzerInitialize(int* /*argc*/, char*** /*argv*/) {
  if (osc::reliability::WantsSeeds()) osc::reliability::SaveSeeds();
  return 0;
}

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  if (size == 0) return 0;
  constexpr std::array<size_t, 4> kDeliverySizes = {SIZE_MAX, 4096, 61, 7};
  osc::reliability::Scene scene((data[0] & osc::reliability::kDynamic) != 0);
  if ((data[0] & 2) != 0) scene.HoldOwnLock();
  scene.Feed({data + 1, data + size}, kDeliverySizes[data[0] >> 2 & 3]);
  return 0;
}
