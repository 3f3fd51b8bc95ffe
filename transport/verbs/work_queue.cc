#include "transport/verbs/work_queue.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "absl/strings/str_cat.h"
#include "transport/error.h"

namespace osc::transport::verbs {
namespace {

constexpr size_t kLongestChain = 128;
// A request this large is signalled, so that a long chain is seen to make progress.
constexpr uint32_t kAlwaysSignalled = 256 << 10;

std::byte* Pointer(const ibv_sge& part) { return reinterpret_cast<std::byte*>(part.addr); }

void StopBorrowing(Work& work) {
  if (std::exchange(work.borrows, false)) --work.tally->borrowing;
}

void Disown(Work& work) {
  StopBorrowing(work);
  if (work.tally != nullptr) --std::exchange(work.tally, nullptr)->unfinished;
  work.parts.clear();
}

}  // namespace

void Work::CountIn(Tally& owner, bool borrows_memory) {
  tally = &owner;
  borrows = borrows_memory;
  ++owner.unfinished;
  if (borrows) ++owner.borrowing;
}

Rail::Rail(std::unique_ptr<Adapter> adapter)
    : adapter_(std::move(adapter)),
      small_buffers_(*adapter_, kMaxInline, /*buffers_per_slab=*/256),
      buffers_(*adapter_, kBufferSize, /*buffers_per_slab=*/64),
      // The rest is for the completions of pairs that have been closed.
      capacity_(static_cast<size_t>(adapter_->completions().get()->cqe) * 3 / 4) {}

bool Rail::Progress() {
  const std::span<const ibv_wc> completions = adapter_->completions().Take();
  for (const ibv_wc& completion : completions) {
    const auto queue = queues_.find(static_cast<uint32_t>(completion.wr_id >> 32));
    if (queue != queues_.end()) queue->second->Complete(completion);
  }
  if (!waiting_.empty()) PostWaiting();
  return !completions.empty();
}

bool Rail::Arm() {
  PostWaiting();
  return adapter_->completions().Arm();
}

void Rail::PostWaiting() {
  // By index, since a failure may add to the list.
  for (size_t i = 0; i < waiting_.size(); ++i) waiting_[i]->Post();
  std::erase_if(waiting_, [](WorkQueue* queue) {
    queue->listed_as_waiting_ = queue->started_ && queue->held() != 0;
    return !queue->listed_as_waiting_;
  });
}

WorkQueue::~WorkQueue() {
  Abort(absl::CancelledError(), /*close=*/true);
  std::erase(rail_.waiting_, this);
}

void WorkQueue::Adopt(QueuePair pair) {
  pair_ = std::move(pair);
  id_ = ++rail_.last_queue_;
  rail_.queues_[id_] = this;
}

void WorkQueue::Start() {
  started_ = true;
  if (!std::exchange(listed_as_waiting_, true)) rail_.waiting_.push_back(this);
}

Work& WorkQueue::Add(ibv_wr_opcode opcode, uint32_t size) {
  if (added_ - finished_ == ring_.size()) [[unlikely]] {
    std::vector<Work> larger(std::max<size_t>(4, 2 * ring_.size()));
    for (uint64_t i = finished_; i != added_; ++i) {
      larger[i & (larger.size() - 1)] = std::move(At(i));
    }
    ring_ = std::move(larger);
  }
  if (!std::exchange(listed_as_waiting_, true)) rail_.waiting_.push_back(this);
  Work& work = At(added_++);
  work.opcode = opcode;
  work.place = Work::Place::kHeld;
  work.size = size;
  work.remote_address = work.remote_key = 0;
  return work;
}

std::byte* WorkQueue::AddMessage(ibv_wr_opcode opcode, uint32_t size) {
  if (Room() <= held()) return nullptr;
  if (size <= pair_.granted.max_inline_data) return Add(opcode, size).held.data();
  const Buffer buffer = rail_.PoolFor(size).Take();
  if (buffer.data == nullptr) return nullptr;
  Work& work = Add(opcode, size);
  work.place = Work::Place::kBuffer;
  work.buffer = buffer;
  return buffer.data;
}

size_t WorkQueue::Room() const {
  if (!started_) return 0;
  // Transfers leave some of the rail's room to messages, which try for it less eagerly.
  const size_t capacity = carries_messages() ? rail_.capacity_ : rail_.capacity_ * 3 / 4;
  return std::min<size_t>(pair_.granted.max_send_wr - (posted_ - finished_),
                          capacity - std::min(capacity, rail_.in_flight_));
}

void WorkQueue::Post() {
  while (held() != 0 && PostChain()) {
  }
}

bool WorkQueue::PostChain() {
  std::array<ibv_send_wr, kLongestChain> requests;
  std::array<ibv_sge, kLongestChain> parts;
  const size_t limit = std::min({held(), Room(), kLongestChain});
  size_t count = 0;
  // Only inline messages may stay unconfirmed: nobody waits for them, and they hold no buffer.
  bool awaited = rail_.in_flight_ + limit > rail_.capacity_ / 2;
  for (; count < limit && Stage(At(posted_ + count)); ++count) {
    Work& work = At(posted_ + count);
    ibv_send_wr& request = requests[count];
    Describe(work, request, parts[count]);
    request.wr_id = uint64_t{id_} << 32 | static_cast<uint32_t>(posted_ + count);
    request.next = &request + 1;
    awaited = awaited || work.opcode != IBV_WR_SEND_WITH_IMM || work.place != Work::Place::kHeld;
    if (++unsignalled_ > pair_.granted.max_send_wr / 4 || work.size >= kAlwaysSignalled) {
      request.send_flags |= IBV_SEND_SIGNALED;
      unsignalled_ = 0;
    }
  }
  if (count == 0) return false;
  requests[count - 1].next = nullptr;
  if (awaited) {
    requests[count - 1].send_flags |= IBV_SEND_SIGNALED;
    unsignalled_ = 0;
  }
  posted_ += count;
  rail_.in_flight_ += count;
  ibv_send_wr* refused = nullptr;
  const int result = ibv_post_send(pair_.handle.get(), requests.data(), &refused);
  if (result != 0) [[unlikely]]
    Fail(Check(result, "ibv_post_send"));
  return result == 0;
}

// Gives the work a buffer if it needs one, and returns false if there is none.
bool WorkQueue::Stage(Work& work) {
  const bool held = work.place == Work::Place::kHeld;
  if (held ? work.size <= pair_.granted.max_inline_data : work.place != Work::Place::kBounced) {
    return true;
  }
  if (work.buffer.data == nullptr) work.buffer = rail_.PoolFor(work.size).Take();
  std::byte* to = work.buffer.data;
  if (to == nullptr) return false;
  if (!work.writes()) return true;
  if (held) std::memcpy(to, work.held.data(), work.size);
  for (const ibv_sge& part : work.parts) to = std::copy_n(Pointer(part), part.length, to);
  work.place = Work::Place::kBuffer;
  work.parts.clear();
  StopBorrowing(work);
  return true;
}

void WorkQueue::Describe(Work& work, ibv_send_wr& request, ibv_sge& part) const {
  request = {};
  request.opcode = work.opcode;
  request.imm_data = work.immediate;
  request.sg_list = &part;
  request.num_sge = work.size != 0 ? 1 : 0;
  if (work.place == Work::Place::kRegistered) {
    request.sg_list = work.parts.data();
    request.num_sge = static_cast<int>(work.parts.size());
  } else if (work.place == Work::Place::kHeld) {
    part = {reinterpret_cast<uintptr_t>(work.held.data()), work.size, 0};
    if (work.size != 0) request.send_flags = IBV_SEND_INLINE;
  } else {
    part = {reinterpret_cast<uintptr_t>(work.buffer.data), work.size, work.buffer.key};
  }
  if (work.opcode == IBV_WR_SEND) {
    request.wr.ud = {work.path, static_cast<uint32_t>(work.remote_address), work.remote_key};
  } else if (work.opcode == IBV_WR_ATOMIC_FETCH_AND_ADD ||
             work.opcode == IBV_WR_ATOMIC_CMP_AND_SWP) {
    request.wr.atomic = {work.remote_address, work.operand, work.replacement, work.remote_key};
  } else {
    request.wr.rdma = {work.remote_address, work.remote_key};
  }
}

void WorkQueue::Complete(const ibv_wc& completion) {
  const bool succeeded = completion.status == IBV_WC_SUCCESS;
  const bool refused = completion.status == IBV_WC_REM_ACCESS_ERR;
  // A pair works in order, so all before this request have succeeded.
  const uint64_t index = finished_ + static_cast<uint32_t>(completion.wr_id - finished_);
  if ((succeeded || refused) && index < posted_) [[likely]] {
    for (; finished_ != index + (succeeded ? 1 : 0); ++finished_, --rail_.in_flight_) {
      Finish(At(finished_));
    }
    if (succeeded) return;
    // The peer ran nothing after the request that it refused, so the rest can be posted again.
    Tally* const tally = At(index).tally;
    pair_ = {};
    Unpost();
    Drop(At(index));
    if (tally != nullptr) {
      tally->failure.Update(
          Error(ErrorClass::kRmaRange, "the target has withdrawn the memory of this transfer"));
      Cancel(*tally);
    }
    return on_failure_(absl::OkStatus());
  }
  const bool silent = completion.status == IBV_WC_RETRY_EXC_ERR;
  Fail(Error(silent ? ErrorClass::kProcAborted : ErrorClass::kOther,
             absl::StrCat("a work request on ", rail_.adapter().port().name,
                          " failed: ", Ibv().wc_status_str(completion.status))));
}

void WorkQueue::Finish(Work& work) {
  if (work.place == Work::Place::kBounced) {
    const std::byte* from = work.buffer.data;
    for (const ibv_sge& part : work.parts) {
      std::memcpy(Pointer(part), from, part.length);
      from += part.length;
    }
  }
  Drop(work);
}

// Leaves a write of nothing.
void WorkQueue::Drop(Work& work) {
  Disown(work);
  if (work.buffer.data != nullptr) rail_.PoolFor(work.size).Return(std::exchange(work.buffer, {}));
  work.registration = nullptr;
  work.opcode = IBV_WR_RDMA_WRITE;
  work.place = Work::Place::kHeld;
  work.remote_address = work.remote_key = work.size = 0;
}

void WorkQueue::Cancel(Tally& tally) {
  for (uint64_t i = finished_; i != added_; ++i) {
    Work& work = At(i);
    if (work.tally != &tally) continue;
    if (i >= posted_) {
      Drop(work);
    } else if (work.place != Work::Place::kRegistered) {
      Disown(work);
    }
  }
}

// Forgets the pair's completions, and takes back what was posted to it.
void WorkQueue::Unpost() {
  rail_.queues_.erase(id_);
  rail_.in_flight_ -= posted_ - finished_;
  posted_ = finished_;
  unsignalled_ = 0;
  started_ = false;
}

void WorkQueue::Abort(const absl::Status& why, bool close) {
  if (close) {
    pair_ = {};
  } else if (pair_.handle != nullptr) {
    ibv_qp_attr attributes{};
    attributes.qp_state = IBV_QPS_ERR;
    Ibv().modify_qp(pair_.handle.get(), &attributes, IBV_QP_STATE);
  }
  Unpost();
  for (; finished_ != added_; ++finished_) {
    Work& work = At(finished_);
    if (work.tally != nullptr) work.tally->failure.Update(why);
    Drop(work);
  }
  posted_ = finished_;
  ring_ = std::vector<Work>();
}

void WorkQueue::Fail(const absl::Status& why) {
  // Closing a pair that receives may discard messages that have arrived.
  Abort(why, /*close=*/!carries_messages());
  on_failure_(why);
}

}  // namespace osc::transport::verbs
