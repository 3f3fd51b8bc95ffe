// The origin's side of one window's traffic to one target: it writes requests, matches replies,
// and bounds what is outstanding. Used under the engine's lock.
//
// The target handles requests in order, so any reply confirms all that came before it. Progress is
// therefore one number, the `load`: the bytes that requests and their replies have taken so far.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <list>
#include <memory>
#include <span>
#include <vector>

#include "absl/status/statusor.h"
#include "transport/access.h"
#include "transport/chooser.h"
#include "transport/copy.h"
#include "transport/direct.h"
#include "transport/layout/pattern.h"
#include "transport/link.h"
#include "transport/record.h"

namespace osc::transport {

class Port;

// A point in a route's history, to wait for.
struct Ticket {
  // Only refusals of requests after this load belong to the ticket.
  uint64_t since = 0;
  uint64_t confirmed = 0;
  uint64_t sent = 0;
  Direct::Mark direct = {};
};

struct Request {
  Record record;
  // Goes before the place, for the handler.
  const uint64_t* operand = nullptr;
};

class Route {
 public:
  Route(Port& port, int rank, Link& link, const Selector& selector);

  absl::Status Put(const Access& target, const Source& source);
  absl::Status Get(const Access& target, const Destination& destination);
  // Sends `request` for each piece of the access: its place, then the piece of `source` if there is
  // one, else its size. With a `destination` the replies go there.
  absl::Status Transfer(const Request& request, const Access& target, const Source* source,
                        const Destination* destination);

  // Adds a small contiguous request to a series, if the credit allows it now.
  // On false, nothing has happened.
  [[gnu::always_inline]] bool TryTransfer(Record record, uint64_t offset, uint64_t size,
                                          const void* source, void* destination) {
    const uint64_t limit = record.kind == Kind::kAccumulate ? update_limit_ : copy_limit_;
    if (size >= limit || load_ + kRequestCost + size > admitted_) return false;
    record.flags = destination != nullptr ? kSeries | kFetch : kSeries;
    link_.Select(selector_);
    std::byte* const entry = link_.AppendToSeries(record, static_cast<uint32_t>(size),
                                                  sizeof offset + (source != nullptr ? size : 0));
    if (source != nullptr) CopyBytes(entry + sizeof offset, source, size);
    Store(entry, offset);
    AddLoad(kRequestCost + size);
    if (destination != nullptr) Expect(static_cast<std::byte*>(destination), size);
    return true;
  }

  // Queues work that a flush must complete, after waiting for room.
  absl::Status AddErrand(std::unique_ptr<Errand> errand, bool fetches);
  Direct& direct() { return direct_; }

  // Queues a record that a flush must confirm. The target may hold it back, and what follows it.
  void SendGate(const Record& record);
  // Queues a record that a flush must confirm, and returns where its body goes.
  std::byte* Send(const Record& record);
  // The same for a record that no flush waits for.
  std::byte* Tell(const Record& record);
  // Waits until the credit allows one more Send.
  absl::Status AdmitRecord() { return Admit(kRequestCost); }

  // When all requests so far are complete at the target; asks for a reply if none is coming.
  Ticket RemoteTicket();
  // When all their buffers may be reused.
  Ticket LocalTicket() const { return {0, last_fetch_, last_borrowed_, direct_.LocalMark()}; }
  // The same for the operation that began at the load `since`. One that fetches nothing need not
  // wait for earlier operations' replies.
  Ticket OperationTicket(uint64_t since, bool fetches) const {
    Ticket ticket = LocalTicket();
    ticket.since = since;
    if (!fetches) ticket.confirmed = ticket.direct.errands = 0;
    return ticket;
  }
  // When the requests after the load `since` have their replies.
  Ticket ReplyTicket(uint64_t since) const { return {since, load_, 0, {0, 0}}; }
  // The same, and when all that the stream does not order is complete, so that a signal may follow.
  Ticket OrderedTicket() const { return {0, last_fetch_, last_borrowed_, direct_.RemoteMark()}; }
  // When all that is queued has left.
  Ticket SentTicket() const { return {load_, 0, link_.queued(), {0, 0}}; }
  bool Reached(const Ticket& ticket);
  absl::Status Await(const Ticket& ticket);
  // Reports, once, the first request of the ticket that the target refused.
  absl::Status TakeRefusal(const Ticket& ticket);
  absl::Status Health(bool probe) const;

  uint64_t load() const { return load_; }
  // Nothing is outstanding, or waits to be reported.
  bool settled() const { return confirmed_ == load_ && !direct_pending() && refusals_.empty(); }
  bool confirmed() const { return confirmed_ == load_; }
  bool gated() const { return confirmed_ < gate_; }
  // Whether transfers are under way that the stream does not order.
  bool direct_pending() const { return direct_.pending(); }

  void OnReply(std::span<const std::byte> data);
  std::byte* OnBulkReply(size_t size);
  void OnBulkReplyDone() { PopExpected(); }
  void OnRefusal(const Record& record, std::span<const std::byte> body);
  // Lets go of the caller's buffers.
  void Cancel();

  // For the port's list of routes to flush.
  bool listed = false;

 private:
  // What a request counts for besides its data.
  static constexpr uint64_t kRequestCost = 32;

  struct Expected {
    uint64_t load;
    std::byte* to;
    uint32_t size;
    // Then `to` is the base of the next Scatter's pattern.
    bool scattered;
  };
  struct Scatter {
    std::shared_ptr<const KeptPattern> pattern;
    uint64_t position;
  };
  struct Refusal {
    uint64_t load;
    absl::Status status;
  };

  // Waits until `cost` more may be outstanding.
  absl::Status Admit(uint64_t cost) {
    if (load_ + cost <= admitted_) [[likely]]
      return absl::OkStatus();
    return AdmitSlowly(cost);
  }
  absl::Status AdmitSlowly(uint64_t cost);
  void AddLoad(uint64_t cost) {
    load_ += cost;
    if (!listed) [[unlikely]]
      ListAsTouched();
  }
  void ListAsTouched();
  std::byte* StartRequest(Request request, const Access& target, uint64_t position, uint64_t size,
                          size_t inline_size, size_t borrowed_size);
  size_t SlotOf(const Shape& shape);
  // For the latest request.
  [[gnu::always_inline]] void Expect(std::byte* to, uint64_t size, bool scattered = false) {
    if (expected_.size() == expected_.capacity()) [[unlikely]]
      GrowExpected();
    asked_ = load_;
    if (size != 0) last_fetch_ = load_;
    expected_.emplace_back() = {load_, to, static_cast<uint32_t>(size), scattered};
  }
  void GrowExpected() noexcept;
  // Null, after dropping the link, unless the next reply takes `size` bytes or, if `shared`, some.
  const Expected* NextExpected(size_t size, bool shared);
  void PopExpected();
  // These return false if the stream must carry the transfer.
  template <typename Byte>
  absl::StatusOr<bool> TryDirect(const Access& target, const Buffer<Byte>& buffer);
  template <typename Byte>
  absl::StatusOr<bool> TryRegion(const Access& target, const Buffer<Byte>& buffer);
  template <typename Byte>
  absl::StatusOr<bool> TryLeased(const Access& target, const Buffer<Byte>& buffer);
  // Whether a small transfer should spare a target that has been slow to answer.
  bool TakeDetour(const Access& target, const Pattern& local);
  void NoteAnswer(bool slow);
  absl::Status AwaitDirectRoom();
  absl::Status NameRank(const absl::Status& status) const;

  Port& port_;
  const int rank_;
  Link& link_;
  const Selector selector_;
  Direct direct_;
  // Puts and gets, and accumulates, below these sizes are always one piece of the stream.
  uint64_t copy_limit_;
  const uint64_t update_limit_;
  bool leases_;
  // Direct transfers block, so the stream may be the faster way.
  bool contested_;
  std::unique_ptr<Chooser> chooser_;
  // The load at the last answer.
  uint64_t noted_ = 0;
  bool last_answer_was_slow_ = false;
  uint32_t detours_left_ = 0;

  uint64_t load_ = 0;
  uint64_t admitted_ = 0;
  uint64_t asked_ = 0;
  uint64_t confirmed_ = 0;
  uint64_t gate_ = 0;
  uint64_t last_fetch_ = 0;
  uint64_t last_borrowed_ = 0;
  bool cancelled_ = false;

  // A queue whose front is at `next_expected_`.
  std::vector<Expected> expected_;
  size_t next_expected_ = 0;
  std::list<Scatter> scatters_;
  std::vector<Refusal> refusals_;
  // The ids of the shapes that the target holds.
  std::array<uint64_t, kShapeSlots> shapes_;
  size_t next_slot_ = 0;
};

}  // namespace osc::transport
