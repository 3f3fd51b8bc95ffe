#include "transport/outbox.h"

#include <algorithm>
#include <utility>

#include "transport/error.h"

namespace osc::transport {
namespace {

constexpr size_t kSpareBatches = 16;
constexpr size_t kPartsPerSend = 64;

iovec Part(std::span<const std::byte> bytes) {
  return {const_cast<std::byte*>(bytes.data()), bytes.size()};
}

}  // namespace

BatchPool::BatchPool() { spare_.reserve(kSpareBatches); }

std::unique_ptr<Batch> BatchPool::Take() {
  if (spare_.empty()) return std::make_unique_for_overwrite<Batch>();
  std::unique_ptr<Batch> batch = std::move(spare_.back());
  spare_.pop_back();
  return batch;
}

void BatchPool::Give(std::unique_ptr<Batch> batch) {
  if (batch != nullptr && spare_.size() < kSpareBatches) spare_.push_back(std::move(batch));
}

void Outbox::StartBatch(size_t size) {
  if (batch_ != nullptr) Cut(/*close_batch=*/true);
  batch_ = pool_.Take();
  uncut_ = cursor_ = batch_->data();
  limit_ = cursor_ + std::min(size, batch_->size());
}

void Outbox::Cut(bool close_batch) {
  backlog_.push_back({.bytes = {uncut_, cursor_}});
  cut_ = queued();
  uncut_ = cursor_;
  if (close_batch) {
    backlog_.back().batch = std::move(batch_);
    uncut_ = cursor_ = limit_ = nullptr;
  }
}

void Outbox::Borrow(std::span<const std::byte> bytes) {
  Cut(/*close_batch=*/false);
  backlog_.push_back({.bytes = bytes, .borrowed = true});
  cut_ += bytes.size();
}

void Outbox::ReturnBorrowed() {
  for (Segment& segment : backlog_) {
    if (!std::exchange(segment.borrowed, false)) continue;
    segment.copy.assign(segment.bytes.begin(), segment.bytes.end());
    segment.bytes = segment.copy;
  }
}

absl::Status Outbox::Push(Transport& transport, PeerIndex peer, uint64_t& messages) {
  while (sent_ != queued()) {
    std::array<iovec, kPartsPerSend> parts;
    size_t count = 0;
    size_t offered = 0;
    const auto offer = [&](std::span<const std::byte> bytes) {
      if (bytes.empty() || count == parts.size()) return;
      parts[count++] = Part(bytes);
      offered += bytes.size();
    };
    for (auto it = backlog_.begin(); it != backlog_.end() && count < parts.size(); ++it) {
      offer(it->bytes);
    }
    offer({uncut_, cursor_});
    OSC_ASSIGN_OR_RETURN(const size_t taken, transport.Send(peer, {parts.data(), count}));
    if (taken != 0) ++messages;
    Consume(taken);
    if (taken < offered) return absl::OkStatus();
  }
  Discard();
  return absl::OkStatus();
}

void Outbox::Consume(size_t size) {
  sent_ += size;
  while (!backlog_.empty()) {
    Segment& front = backlog_.front();
    if (size < front.bytes.size()) {
      front.bytes = front.bytes.subspan(size);
      return;
    }
    size -= front.bytes.size();
    pool_.Give(std::move(front.batch));
    backlog_.pop_front();
  }
  uncut_ += size;
  cut_ += size;
}

void Outbox::Discard() {
  cut_ = queued();
  if (!backlog_.empty()) backlog_.clear();
  pool_.Give(std::move(batch_));
  uncut_ = cursor_ = limit_ = nullptr;
}

}  // namespace osc::transport
