// The stream of records to and from one peer over one transport, shared by all windows. Used under
// the engine's lock.
#pragma once

#include <bit>
#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "absl/status/status.h"
#include "transport/cpu.h"
#include "transport/outbox.h"
#include "transport/record.h"
#include "transport/transport.h"
#include "transport/wire.h"

namespace osc::transport {

class Engine;
class Link;

// Takes the records of one port. A sink that finds one malformed calls Link::Reject.
class Sink {
 public:
  virtual bool Admits(const Link& link, uint64_t rank) = 0;
  virtual void OnRecord(int rank, const Record& record, std::span<const std::byte> body) = 0;
  // Where the `size` bytes after a kBulk record go; null drops them. OnBulkDone follows otherwise.
  virtual std::byte* OnBulk(int rank, const Record& record, std::span<const std::byte> body,
                            size_t size) = 0;
  virtual void OnBulkDone(int rank, Kind kind) = 0;
  // Takes up held-back records again; returns whether any went through.
  virtual bool Retry() = 0;
  // Ends the window here. It may come before the window is made.
  virtual void Abort(const absl::Status& why) = 0;
  // In the child of a fork.
  virtual void LeaveToParent(const absl::Status& why) = 0;

 protected:
  ~Sink() = default;
};

class Link {
 public:
  Link(Engine& engine, Transport& transport, PeerIndex peer);

  // Queues a record and returns where its `record.size` bytes go.
  [[gnu::always_inline]] std::byte* Append(const Record& record) {
    return AppendHead(record, record.size);
  }
  // As Append, but only the first `size` bytes go there, and Borrow supplies the rest.
  [[gnu::always_inline]] std::byte* AppendHead(const Record& record, size_t size) {
    if (!outbox_.Fits(sizeof record + size)) [[unlikely]]
      StartBatch(sizeof record + size);
    return Store(outbox_.Reserve(sizeof record + size), record);
  }
  // Adds a request for `item_size` bytes to the last record if that is a series of its like, else
  // to a new one. Returns where the `size` bytes of its entry go.
  [[gnu::always_inline]] std::byte* AppendToSeries(Record record, uint32_t item_size, size_t size) {
    record.size = item_size;
    const size_t cost = sizeof(uint64_t) + item_size;
    if (std::bit_cast<uint64_t>(record) != series_.likeness || outbox_.cursor() != series_.end ||
        cost > series_.room || !outbox_.Fits(size)) {
      StartSeries(std::bit_cast<uint64_t>(record), size);
    }
    std::byte* const entry = outbox_.Reserve(size);
    series_.end = entry + size;
    series_.room -= cost;
    Store(series_.body - sizeof record.size, static_cast<uint32_t>(series_.end - series_.body));
    return entry;
  }
  [[gnu::always_inline]] void Select(const Selector& selector) {
    if (selector == selected_) [[likely]]
      return;
    selected_ = selector;
    Store(Append({.kind = Kind::kSelect, .size = sizeof selector}), selector);
  }
  // Returns the position that sent() reaches when the bytes are no longer needed.
  uint64_t Borrow(std::span<const std::byte> bytes) noexcept;
  void ReturnBorrowed() noexcept { outbox_.ReturnBorrowed(); }
  uint64_t queued() const { return outbox_.queued(); }
  uint64_t sent() const { return outbox_.sent(); }
  bool drained() const { return outbox_.empty(); }
  void Push();

  // As in Inbox.
  void Receive(std::span<const std::byte> bytes);
  std::span<std::byte> Landing() const;
  void Landed(size_t size);

  // Stops using the sink and all memory that it lent.
  void Forget(const Sink& sink);
  void Lose(const absl::Status& why);
  void Reject(const char* what);
  // Ends the link at both ends. If even that takes more memory than there is, the process ends.
  void QuitForLackOfMemory() noexcept;
  // Not OK once the peer is lost. With `probe`, also has the transport look, now and then.
  const absl::Status& Health(bool probe);

 private:
  friend class Engine;

  // `likeness` is the header with the size of an item in place of the record's.
  void StartSeries(uint64_t likeness, size_t entry_size);
  void StartBatch(size_t needed) noexcept;
  void SayFarewell(const char* refused);
  std::span<const std::byte> ReceiveBulk(std::span<const std::byte> bytes);
  std::span<const std::byte> ReceivePartial(std::span<const std::byte> bytes);
  void Dispatch(const Record& record, std::span<const std::byte> body);
  void StartBulk(const Record& record, std::span<const std::byte> body);

  Engine& engine_;
  Transport& transport_;
  const PeerIndex peer_;
  absl::Status status_;
  absl::Status send_failure_;
  Clock::time_point probed_;

  Outbox outbox_;
  // The latest series, which can grow while it ends at the outbox's cursor.
  struct {
    uint64_t likeness = 0;
    std::byte* body = nullptr;
    const std::byte* end = nullptr;
    size_t room = 0;
  } series_;
  Selector selected_;
  bool listed_as_pending_ = false;
  // A link that rejected its peer's stream still sends up to here.
  uint64_t farewell_end_ = 0;

  Sink* sink_ = nullptr;
  int sender_rank_ = 0;
  // The start of a record whose end has not arrived.
  std::vector<std::byte> partial_;
  std::byte* bulk_to_ = nullptr;
  size_t bulk_left_ = 0;
  Kind bulk_kind_ = Kind::kPut;
};

}  // namespace osc::transport
