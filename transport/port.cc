#include "transport/port.h"

#include <bit>
#include <cstring>

#include "absl/container/inlined_vector.h"
#include "absl/strings/str_format.h"
#include "transport/error.h"

namespace osc::transport {
namespace {

Ticket TicketFor(Route& route, Port::Completion completion) {
  return completion == Port::Completion::kRemote    ? route.RemoteTicket()
         : completion == Port::Completion::kOrdered ? route.OrderedTicket()
                                                    : route.LocalTicket();
}

}  // namespace

Port::~Port() {
  const Guard guard(engine_);
  engine_.RemoveSink(id_);
  members_.clear();
  storage_.reset();
}

void Port::Stop(const absl::Status& why) {
  if (!status_.ok()) return;
  status_ = why;
  engine_.RemoveSink(id_);
  for (size_t rank = 0; rank < members_.size(); ++rank) {
    const Member& each = members_[rank];
    if (each.route != nullptr) each.route->Cancel();
    if (each.route != nullptr || each.server != nullptr)
      LinkTo(static_cast<int>(rank)).Forget(*this);
  }
  // Retry follows the delivery at once, before any waiter learns of the failure.
  engine_.delivering() ? engine_.RetryLater(*this) : DropDirectPaths();
}

// Transfers under way touch their buffers until their region is gone.
void Port::DropDirectPaths() {
  for (Member& each : members_) {
    if (each.region != nullptr && each.region->mapped() == nullptr) each.region.reset();
    each.nic_control.reset();
    each.nic_data.reset();
    if (each.route != nullptr) each.route->direct().Cancel();
  }
  with_errands_.clear();
}

void Port::LeaveToParent(const absl::Status& why) {
  Stop(why);
  if (storage_ != nullptr) engine_.graveyard().KeepForGood(std::move(storage_));
  if (fork_hook_) fork_hook_();
}

// Ranks that reach each other's memory directly each say when they have let go of it.
void Port::Bury() {
  const auto release = [](uint64_t port, int sender) {
    return GatherKey{port, static_cast<uint32_t>(sender), kReleaseRound};
  };
  std::vector<Graveyard::Holder> holders;
  for (int other = 0; other < size(); ++other) {
    const bool direct = (storage_->exposed_on >> member(other).transport & 1) != 0;
    if (other == rank() || (!direct && flavor_ != Flavor::kShared)) continue;
    Link& link = LinkTo(other);
    Store(link.Append({.kind = Kind::kGather, .flags = kLast, .size = sizeof(GatherKey)}),
          release(member(other).port, rank()));
    holders.push_back({&link, release(id_, other)});
  }
  engine_.PushAll();
  engine_.graveyard().Bury(std::move(storage_), std::move(holders));
}

Remains Port::Close() {
  const bool failed = !status_.ok();
  Stop(Error(ErrorClass::kWin, "the window has been freed"));
  touched_.clear();
  holding_.clear();
  for (Member& each : members_) {
    // Another thread may still hold a request on the route, which no longer touches the region.
    each.region.reset();
    each.control_region.reset();
    each.base = each.control = nullptr;
    if (each.server != nullptr) each.server->EndAllLeases();
  }
  // Memory that is still attached may be freed next, and must not stay registered.
  regions_ = {};
  if (failed && storage_ != nullptr && !neighbors_.empty()) Bury();
  return std::move(storage_);
}

void Port::TellOfFailure(int other, const absl::Status& why) {
  const std::string message(why.message().substr(0, kPieceSize));
  std::memcpy(RouteTo(other).Tell({.kind = Kind::kFail,
                                   .a = static_cast<uint8_t>(ErrorClassOf(why)),
                                   .size = static_cast<uint32_t>(message.size())}),
              message.data(), message.size());
}

void Port::Fail(const absl::Status& why) {
  if (!status_.ok()) return;
  for (int other = 0; other < size(); ++other) {
    if (other != rank()) TellOfFailure(other, why);
  }
  Stop(why);
  if (!engine_.delivering()) engine_.PushAll();
  engine_.NoteTrouble();
}

void Port::OnFailure(const Record& record, std::span<const std::byte> body) {
  const auto error_class = static_cast<ErrorClass>(record.a);
  const bool known = error_class > ErrorClass::kSuccess && error_class <= ErrorClass::kWin;
  const absl::Status why = Error(known ? error_class : ErrorClass::kOther, Reader(body).TakeRest());
  // This rank may exit next. Those that would then miss it must learn the first cause before that,
  // and the first rank to notice may die before it has told them.
  for (int distance = 1; distance < size(); ++distance) {
    const int other = (rank() + distance) % size();
    const bool acquainted = member(other).server != nullptr || member(other).route != nullptr;
    if (acquainted || std::has_single_bit(static_cast<unsigned>(distance))) {
      TellOfFailure(other, why);
    }
  }
  Abort(why);
}

void Port::Abort(const absl::Status& why) {
  Stop(why);
  engine_.NoteTrouble();
}

absl::Status Port::Health(int other, bool probe) {
  if (!status_.ok() || other == rank()) return status_;
  return NoteLoss(other, LinkTo(other).Health(probe));
}

absl::Status Port::NoteLoss(int rank, const absl::Status& why) {
  absl::Status status = RankIsGone(rank, why);
  loss_.Update(status);
  return status;
}

absl::Status Port::RangeError(int rank, uint64_t offset, const Pattern& pattern) const {
  const uint64_t begin = offset + static_cast<uint64_t>(pattern.begin);
  const uint64_t end = offset + static_cast<uint64_t>(pattern.end);
  return Error(ErrorClass::kRmaRange,
               flavor_ == Flavor::kDynamic
                   ? absl::StrFormat("addresses [%#x, %#x) are not all attached on rank %d", begin,
                                     end, rank)
                   : absl::StrFormat("bytes [%d, %d) lie outside the %d bytes of rank %d",
                                     static_cast<int64_t>(begin), static_cast<int64_t>(end),
                                     member(rank).size, rank));
}

absl::Status Port::CheckDynamic() const {
  if (!status_.ok()) return status_;
  if (flavor_ == Flavor::kDynamic) return absl::OkStatus();
  return Error(ErrorClass::kRmaFlavor, "the window is not dynamic");
}

absl::Status Port::AttachMemory(uint64_t address, uint64_t size) {
  OSC_RETURN_IF_ERROR(CheckDynamic());
  if (size > INT64_MAX) return Error(ErrorClass::kSize, "the size is negative");
  if (address == 0 && size != 0) return Error(ErrorClass::kBase, "the base is null");
  return regions_.Attach(address, size);
}

absl::Status Port::DetachMemory(uint64_t address) {
  OSC_RETURN_IF_ERROR(CheckDynamic());
  OSC_RETURN_IF_ERROR(regions_.Detach(address));
  for (int other = 0; other < size(); ++other) {
    const Server* const server = member(other).server.get();
    if (server != nullptr && server->Lending()) LinkTo(other).ReturnBorrowed();
  }
  return absl::OkStatus();
}

Selector Port::SelectorFor(int other) const {
  return {member(other).port, static_cast<uint64_t>(rank())};
}

Route& Port::OpenRoute(int rank) {
  Member& target = members_[static_cast<size_t>(rank)];
  target.route = std::make_unique<Route>(*this, rank, LinkTo(rank), SelectorFor(rank));
  return *target.route;
}

Server& Port::ServerFor(int rank) {
  auto& server = members_[static_cast<size_t>(rank)].server;
  if (server == nullptr) [[unlikely]] {
    server = std::make_unique<Server>(*this, rank, LinkTo(rank), SelectorFor(rank));
  }
  return *server;
}

void Port::ListAsTouched(Route& route) {
  if (!std::exchange(route.listed, true)) touched_.push_back(&route);
}

absl::Status Port::Flush(int rank, Completion completion) {
  Route* const route = FindRoute(rank);
  if (route == nullptr || !status_.ok()) return status_;
  const Ticket ticket = TicketFor(*route, completion);
  engine_.PushAll();
  OSC_RETURN_IF_ERROR(route->Await(ticket));
  return route->TakeRefusal(ticket);
}

absl::Status Port::FlushAll(Completion completion) {
  absl::Status status = CompleteAll(completion);
  engine_.PushAll();
  return status;
}

absl::Status Port::CompleteAll(Completion completion) {
  if (touched_.empty() || !status_.ok()) return status_;
  // Other threads change the list while this one waits.
  absl::InlinedVector<std::pair<Route*, Ticket>, 8> tickets;
  for (Route* route : touched_) tickets.emplace_back(route, TicketFor(*route, completion));
  absl::Status status;
  for (const auto& [route, ticket] : tickets) {
    status.Update(route->Await(ticket));
    status.Update(route->TakeRefusal(ticket));
  }
  std::erase_if(touched_, [](Route* route) {
    route->listed = !route->settled();
    return !route->listed;
  });
  return status;
}

absl::Status Port::AwaitRegion(int rank, const std::unique_ptr<RemoteRegion>& region) {
  absl::StatusOr<bool> flushed = false;
  OSC_RETURN_IF_ERROR(engine_.Wait(
      [&] {
        if (region != nullptr && !flushed.value_or(true)) flushed = region->Flush();
        return flushed.value_or(true);
      },
      [&](bool probe) { return Health(rank, probe); }));
  return RankIsGone(rank, flushed.status());
}

void Port::Wake(int other) {
  if (other == rank()) return engine_.Notify();
  Link& link = LinkTo(other);
  // A rank that died asleep is woken for ever, and nothing else may be looking for its death.
  if (!link.drained() && !link.Health(/*probe=*/!engine_.delivering()).ok()) return;
  link.Append({.kind = Kind::kWake});
  if (!engine_.delivering()) engine_.PushAll();
}

std::string Port::RouteNames() const {
  TransportSet used = 0;
  for (int other = 0; other < size(); ++other) {
    if (other != rank() || size() == 1) used |= TransportSet{1} << member(other).transport;
  }
  return engine_.directory().Names(used);
}

bool Port::Admits(const Link& link, uint64_t sender) {
  if (sender >= members_.size() || static_cast<int>(sender) == rank()) return false;
  // Whoever selects this port has a server, so that Stop finds its link.
  ServerFor(static_cast<int>(sender));
  return &LinkTo(static_cast<int>(sender)) == &link;
}

void Port::OnRecord(int sender, const Record& record, std::span<const std::byte> body) {
  if (record.kind == Kind::kReply) return RouteTo(sender).OnReply(body);
  if (record.kind == Kind::kRefusal) return RouteTo(sender).OnRefusal(record, body);
  if (record.kind != Kind::kFail) return member(sender).server->OnRecord(record, body);
  OnFailure(record, body);
}

std::byte* Port::OnBulk(int sender, const Record& record, std::span<const std::byte> body,
                        size_t size) {
  return record.kind == Kind::kReply ? RouteTo(sender).OnBulkReply(size)
                                     : member(sender).server->OnBulk(record, body, size);
}

void Port::OnBulkDone(int sender, Kind kind) {
  kind == Kind::kReply ? RouteTo(sender).OnBulkReplyDone() : member(sender).server->OnBulkDone();
}

void Port::RetryLater(Server& server) {
  holding_.push_back(&server);
  if (status_.ok()) engine_.RetryLater(*this);
}

void Port::RunErrands(Route& route) {
  with_errands_.push_back(&route);
  engine_.RetryLater(*this);
}

bool Port::AdvanceErrands() {
  bool worked = false;
  absl::Status status;
  std::erase_if(with_errands_, [&](Route* route) {
    const absl::StatusOr<bool> finished = route->direct().AdvanceErrands();
    status.Update(finished.status());
    worked = finished.value_or(true) || worked;
    return !route->direct().has_errands();
  });
  if (!status.ok()) Fail(status);
  return worked;
}

bool Port::Retry() {
  if (!status_.ok()) {
    DropDirectPaths();
    return false;
  }
  bool worked = AdvanceErrands();
  for (Server* server : holding_) worked = (status_.ok() && server->Retry()) || worked;
  std::erase_if(holding_, [](Server* server) { return !server->holds_back(); });
  if (!(holding_.empty() && with_errands_.empty()) && status_.ok()) engine_.RetryLater(*this);
  return worked;
}

}  // namespace osc::transport
