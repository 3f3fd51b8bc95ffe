// The sending half of a queue pair, without a limit on its length. Work is held back until Post,
// which rings one doorbell for all that fits and asks for a completion only where one is needed.
//
//   Work& work = queue.Add(IBV_WR_RDMA_WRITE, size);
//   ...
//   queue.Post();
//   rail.Progress();  // later: finishes it, and posts what did not fit
#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <memory>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/container/inlined_vector.h"
#include "absl/status/status.h"
#include "transport/verbs/adapter.h"
#include "transport/verbs/memory.h"

namespace osc::transport::verbs {

// The size of a message of the stream, and of a bounce buffer.
inline constexpr uint32_t kBufferSize = 8 << 10;

// What is under way for one remote region.
struct Tally {
  size_t unfinished = 0;
  // The part of it that still needs the caller's memory.
  size_t borrowing = 0;
  absl::Status failure;
};

struct Work {
  enum class Place : uint8_t {
    kHeld,        // In `held`, to go inline.
    kBuffer,      // In `buffer`.
    kRegistered,  // In `parts`, which the adapter reaches.
    kBounced,     // In `parts`, and copied to or from a buffer that is taken when it is posted.
  };

  bool writes() const { return opcode == IBV_WR_RDMA_WRITE; }
  void CountIn(Tally& owner, bool borrows_memory);

  ibv_wr_opcode opcode{};
  Place place{};
  bool borrows = false;
  uint32_t size = 0;
  // For a datagram, the pair's number and key.
  uint64_t remote_address = 0;
  uint32_t remote_key = 0;
  uint32_t immediate = 0;
  uint64_t operand = 0;
  uint64_t replacement = 0;
  ibv_ah* path = nullptr;
  Tally* tally = nullptr;
  Buffer buffer;
  absl::InlinedVector<ibv_sge, 1> parts;
  std::shared_ptr<const Registration> registration;
  std::array<std::byte, kMaxInline> held;
};

class WorkQueue;

// An adapter, and what its work queues share: buffers, and the room in the completion queue.
class Rail {
 public:
  explicit Rail(std::unique_ptr<Adapter> adapter);

  Adapter& adapter() const { return *adapter_; }
  BufferPool& PoolFor(size_t size) { return size <= kMaxInline ? small_buffers_ : buffers_; }

  // Takes completions and posts what waits. Returns whether any work ended.
  bool Progress();
  // Posts what waits, and arms the completion queue unless it has something for Progress.
  bool Arm();

 private:
  friend class WorkQueue;

  void PostWaiting();

  std::unique_ptr<Adapter> adapter_;
  BufferPool small_buffers_;
  BufferPool buffers_;
  absl::flat_hash_map<uint32_t, WorkQueue*> queues_;
  uint32_t last_queue_ = 0;
  std::vector<WorkQueue*> waiting_;
  // When a pair fails every request completes, signalled or not, so each has a place reserved.
  const size_t capacity_;
  size_t in_flight_ = 0;
};

class WorkQueue {
 public:
  // Called when the pair has failed, and is closed. If the failure is only that the peer refused
  // one region's key, `why` is OK, and other regions' work is kept for the next pair.
  using OnFailure = std::function<void(const absl::Status& why)>;

  WorkQueue(Rail& rail, OnFailure on_failure) : rail_(rail), on_failure_(std::move(on_failure)) {}
  WorkQueue(const WorkQueue&) = delete;
  ~WorkQueue();

  Rail& rail() const { return rail_; }
  const QueuePair& pair() const { return pair_; }

  void Adopt(QueuePair pair);
  // Lets work be posted, once both ends are connected.
  void Start();
  bool started() const { return started_; }

  // The reference is valid until the next Add. Left as it is, a write of size 0 does nothing but
  // make the peer's adapter answer.
  Work& Add(ibv_wr_opcode opcode, uint32_t size);
  // Adds a message, and returns where its bytes go; or null if it could not be posted at once.
  std::byte* AddMessage(ibv_wr_opcode opcode, uint32_t size);
  Work& last() { return At(added_ - 1); }
  void Post();

  size_t held() const { return added_ - posted_; }
  bool idle() const { return finished_ == added_; }
  // Whether a completion is due that will make the queue idle.
  bool ends_signalled() const { return unsignalled_ == 0 || held() != 0; }
  uint64_t finished() const { return finished_; }

  // Drops the tally's work, except what the adapter is doing in the caller's memory.
  void Cancel(Tally& tally);
  // Fails all work and posts no more. With `close`, it destroys the pair, which stops the adapter.
  void Abort(const absl::Status& why, bool close);

 private:
  friend class Rail;

  Work& At(uint64_t index) { return ring_[index & (ring_.size() - 1)]; }
  bool carries_messages() const { return pair_.handle->srq != nullptr; }
  size_t Room() const;
  bool PostChain();
  bool Stage(Work& work);
  void Describe(Work& work, ibv_send_wr& request, ibv_sge& part) const;
  void Complete(const ibv_wc& completion);
  void Finish(Work& work);
  void Drop(Work& work);
  void Unpost();
  void Fail(const absl::Status& why);

  Rail& rail_;
  OnFailure on_failure_;
  QueuePair pair_;
  // New with each pair, so that a closed one's completions are not taken for its successor's.
  uint32_t id_ = 0;
  bool started_ = false;
  bool listed_as_waiting_ = false;
  std::vector<Work> ring_;
  uint64_t finished_ = 0;
  uint64_t posted_ = 0;
  uint64_t added_ = 0;
  uint32_t unsignalled_ = 0;
};

}  // namespace osc::transport::verbs
