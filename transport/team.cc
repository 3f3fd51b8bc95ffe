#include "transport/team.h"

#include <algorithm>
#include <cstring>

#include "absl/container/inlined_vector.h"
#include "absl/strings/str_cat.h"
#include "transport/error.h"
#include "transport/wire.h"

namespace osc::transport {
namespace {

using Gathered = std::vector<std::string>;

// One byte of error class, then the bytes or the message.
std::string Wrap(const absl::StatusOr<std::string>& result) {
  return static_cast<char>(ErrorClassOf(result.status())) +
         (result.ok() ? *result : std::string(result.status().message()));
}

absl::Status Unwrap(std::string& wrapped) {
  if (wrapped.empty() ||
      static_cast<uint8_t>(wrapped[0]) > static_cast<uint8_t>(ErrorClass::kWin)) {
    return Error(ErrorClass::kOther, "malformed all-gather");
  }
  const auto error_class = static_cast<ErrorClass>(wrapped[0]);
  wrapped.erase(0, 1);
  return error_class == ErrorClass::kSuccess ? absl::OkStatus() : Error(error_class, wrapped);
}

absl::StatusOr<Gathered> UnwrapAll(Gathered all) {
  for (size_t rank = 0; rank < all.size(); ++rank) {
    if (const absl::Status status = Unwrap(all[rank]); !status.ok()) {
      return WithContext(absl::StrCat("failed on rank ", rank), status);
    }
  }
  return all;
}

absl::StatusOr<Gathered> Exchange(const Bootstrap& bootstrap,
                                  const absl::StatusOr<std::string>& mine) {
  OSC_ASSIGN_OR_RETURN(Gathered all, bootstrap.all_gather(Wrap(mine)));
  if (std::ssize(all) != bootstrap.size) {
    return Error(ErrorClass::kArg, absl::StrCat("the all-gather gave ", all.size(), " parts for ",
                                                bootstrap.size, " ranks"));
  }
  return UnwrapAll(std::move(all));
}

// Meets every rank, and returns what reaches each as (first rank, transports) for each stretch.
absl::StatusOr<std::string> MeetAll(Engine& engine, const std::vector<Identity>& identities,
                                    const Gathered& cards, std::vector<PeerIndex>& peers) {
  const Guard guard(engine);
  Directory& directory = engine.directory();
  Writer stretches;
  TransportSet previous = 0;
  for (size_t rank = 0; rank < cards.size(); ++rank) {
    const auto context = [&] { return absl::StrCat("rank ", rank); };
    const auto peer = directory.Meet(identities[rank], cards[rank]);
    if (!peer.ok()) return WithContext(context(), peer.status());
    peers.push_back(*peer);
    if (*peer == kSelf) continue;
    const auto route = directory.Choose(*peer, directory.allowed() & directory.allowed(*peer));
    if (!route.ok()) return WithContext(context(), route.status());
    if (std::exchange(previous, directory.Reach(*peer)) != directory.Reach(*peer)) {
      stretches.Add(static_cast<int>(rank)).Add(previous);
    }
  }
  return stretches.bytes();
}

TransportSet ReachOf(const std::string& stretches, int rank) {
  TransportSet reach = 0;
  for (Reader reader(stretches); reader.Take<int>() <= rank && reader.ok();) {
    reach = reader.Take<TransportSet>();
  }
  return reach;
}

void Queue(Link& link, const GatherKey& key, const std::string& bytes) {
  for (size_t done = 0; done < bytes.size(); done += kPieceSize) {
    const size_t size = std::min(kPieceSize, bytes.size() - done);
    std::byte* const body =
        link.Append({.kind = Kind::kGather,
                     .flags = done + size == bytes.size() ? uint8_t{kLast} : uint8_t{0},
                     .size = static_cast<uint32_t>(sizeof key + size)});
    std::memcpy(Store(body, key), bytes.data() + done, size);
  }
}

}  // namespace

absl::Status RankIsGone(int rank, const absl::Status& why) {
  if (why.ok()) return why;
  return Error(ErrorClass::kProcAborted,
               absl::StrCat("rank ", rank, " is dead or unreachable: ", why.message()));
}

absl::StatusOr<Team> Team::Join(const Bootstrap& bootstrap) {
  if (bootstrap.rank < 0 || bootstrap.rank >= bootstrap.size || !bootstrap.all_gather) {
    return Error(ErrorClass::kArg, "a bootstrap needs a rank below its size, and an all-gather");
  }
  const auto engine = Engine::Acquire();
  absl::StatusOr<std::string> mine = Writer().bytes();
  if (engine.ok()) {
    const Guard guard(**engine);
    // The count tells apart two teams of the same processes.
    mine = Writer()
               .Add((*engine)->directory().self())
               .Add((*engine)->mailbox().NextSequence(0))
               .bytes();
  } else {
    mine = engine.status();
  }
  OSC_ASSIGN_OR_RETURN(const Gathered names, Exchange(bootstrap, mine));
  OSC_RETURN_IF_ERROR(engine.status());

  Team team;
  team.engine_ = *engine;
  team.rank_ = bootstrap.rank;
  Directory& directory = team.engine_->directory();
  std::vector<Identity> identities;
  bool beyond_loopback = false;
  for (const std::string& name : names) {
    identities.push_back(Reader(name).Take<Identity>());
    beyond_loopback = beyond_loopback || identities.back().network != directory.self().network;
    team.context_ = Fingerprint(Writer().Add(team.context_).AddText(name).bytes());
  }
  {
    const Guard guard(*team.engine_);
    mine = directory.Card(beyond_loopback);
  }
  OSC_ASSIGN_OR_RETURN(const Gathered cards, Exchange(bootstrap, mine));
  OSC_ASSIGN_OR_RETURN(const Gathered reaches,
                       Exchange(bootstrap, MeetAll(*team.engine_, identities, cards, team.peers_)));
  const Guard guard(*team.engine_);
  for (size_t rank = 0; rank < reaches.size(); ++rank) {
    const PeerIndex peer = team.peers_[rank];
    if (peer != kSelf) directory.Narrow(peer, ReachOf(reaches[rank], team.rank_));
  }
  return team;
}

absl::Status Team::CheckRanks(std::span<const int> ranks) const {
  absl::InlinedVector<int, 32> sorted(ranks.begin(), ranks.end());
  std::sort(sorted.begin(), sorted.end());
  for (size_t i = 0; i < sorted.size(); ++i) {
    if (sorted[i] < 0 || sorted[i] >= size()) {
      return Error(ErrorClass::kRank, absl::StrCat("there is no rank ", sorted[i]));
    }
    if (i != 0 && sorted[i] == sorted[i - 1]) {
      return Error(ErrorClass::kGroup, absl::StrCat("rank ", sorted[i], " is listed twice"));
    }
  }
  return absl::OkStatus();
}

Team Team::Subset(std::span<const int> ranks, uint64_t tag) const {
  Team subset;
  subset.engine_ = engine_;
  Writer name;
  name.Add(context_).Add(tag);
  for (const int rank : ranks) {
    if (rank == rank_) subset.rank_ = subset.size();
    subset.peers_.push_back(peer(rank));
    name.Add(rank);
  }
  subset.context_ = Fingerprint(name.bytes());
  return subset;
}

absl::StatusOr<Link*> Team::LinkTo(int rank) const {
  const Directory& directory = engine_->directory();
  const auto transport =
      directory.Choose(peer(rank), directory.allowed() & directory.allowed(peer(rank)));
  if (!transport.ok()) return RankIsGone(rank, transport.status());
  return &engine_->LinkTo(peer(rank), *transport);
}

absl::Status Team::Send(int rank, const GatherKey& key, const std::string& bytes) const {
  OSC_ASSIGN_OR_RETURN(Link* const link, LinkTo(rank));
  Queue(*link, key, bytes);
  // The caller may go on to compute, or to exit, with no progress thread to send for it.
  return engine_->Wait([&] { return link->drained() || engine_->mailbox().WhyBroken(context_); },
                       [&](bool probe) { return RankIsGone(rank, link->Health(probe)); });
}

absl::StatusOr<std::string> Team::Receive(int rank, const GatherKey& key) const {
  OSC_ASSIGN_OR_RETURN(Link* const link, LinkTo(rank));
  Mailbox& mailbox = engine_->mailbox();
  std::optional<std::string> bytes;
  OSC_RETURN_IF_ERROR(engine_->Wait(
      [&] { return bytes || (bytes = mailbox.Take(key)) || mailbox.WhyBroken(context_); },
      [&](bool probe) { return RankIsGone(rank, link->Health(probe)); }));
  if (!bytes) return Health();
  return *std::move(bytes);
}

absl::Status Team::Health() const {
  const std::string* const why = engine_->mailbox().WhyBroken(context_);
  return why == nullptr ? absl::OkStatus() : Error(ErrorClass::kProcAborted, *why);
}

// Tells the ranks that this one sends to, which may be a collective ahead. They pass it on.
absl::Status Team::Break(const absl::Status& why) const {
  engine_->mailbox().Break(context_, std::string(why.message().substr(0, kPieceSize)));
  absl::Status first = Health();
  for (int distance = 1; distance < size(); distance *= 2) {
    if (const auto link = LinkTo((rank_ - distance + size()) % size()); link.ok()) {
      Queue(**link, {context_, 0, kBrokenRound}, std::string(first.message()));
    }
  }
  engine_->PushAll();
  // Connecting needs the other end, which may be computing, so this call cannot wait for that.
  engine_->StartProgressThread().IgnoreError();
  return first;
}

// Bruck's algorithm.
absl::StatusOr<Gathered> Team::AllGather(const absl::StatusOr<std::string>& mine) const {
  if (rank_ < 0) return Error(ErrorClass::kGroup, "this process is not in the group");
  const Guard guard(*engine_);
  GatherKey key = {context_, engine_->mailbox().NextSequence(context_), 0};
  // Part i is that of rank_ + i.
  Gathered parts = {Wrap(mine)};
  for (int distance = 1; distance < size(); distance *= 2, ++key.round) {
    const auto count = static_cast<size_t>(std::min(distance, size() - distance));
    Writer packed;
    for (size_t i = 0; i < count; ++i) packed.AddText(parts[i]);
    absl::Status sent = Health();
    if (sent.ok()) sent = Send((rank_ - distance + size()) % size(), key, packed.bytes());
    const auto received = sent.ok() ? Receive((rank_ + distance) % size(), key) : sent;
    if (!received.ok()) return Break(received.status());
    Reader reader(*received);
    for (size_t i = 0; i < count; ++i) parts.push_back(reader.TakeText());
  }
  std::rotate(parts.begin(), parts.end() - rank_, parts.end());
  return UnwrapAll(std::move(parts));
}

}  // namespace osc::transport
