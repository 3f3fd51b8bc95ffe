// Port::Connect: allocates, chooses routes and attaches peers, in two all-gathers. A contiguous
// shared window takes one more before them, to learn its size.
#include <algorithm>
#include <bit>
#include <cstring>

#include "absl/container/flat_hash_map.h"
#include "absl/strings/str_cat.h"
#include "transport/error.h"
#include "transport/port.h"
#include "transport/wire.h"

namespace osc::transport {
namespace {

struct Offer {
  uint64_t port;
  uint64_t size;
  uint64_t disp_unit;
  TransportSet wanted;
  uint32_t flavor;
  // The transport on which the rank wants and can run atomics with all others, if any.
  TransportSet nic = 0;
  uint32_t has_progress_thread = 0;
};

// What a rank found of the others; the findings must agree.
struct Neighborhood {
  int first;
  int count;
  // Whether it maps every rank.
  int maps_all;
};

}  // namespace

class PortSetup {
 public:
  explicit PortSetup(Port& port) : port_(port), directory_(port.engine_.directory()) {}

  absl::Status Run(const absl::StatusOr<PortOptions>& options, absl::FunctionRef<void()> prepare) {
    absl::Status status = options.status();
    if (status.ok()) options_ = *options;
    // A rank with bad options cannot tell whether the others take this step, so its error must
    // make their first all-gather, whichever it is, their last.
    if (status.ok() && options_.flavor == Flavor::kShared) OSC_RETURN_IF_ERROR(MeasureSegment());
    OSC_ASSIGN_OR_RETURN(const auto offers,
                         port_.team_.AllGather(status.ok() ? MakeOffer() : status));
    for (const std::string& offer : offers) {
      if (Reader(offer).Take<Offer>().flavor != static_cast<uint32_t>(options_.flavor)) {
        return FlavorsDiffer();
      }
      nic_ &= Reader(offer).Take<Offer>().nic;
    }
    port_.nic_domain_ = nic_ != 0;
    OSC_ASSIGN_OR_RETURN(const auto findings, port_.team_.AllGather(AcceptAll(offers, prepare)));
    OSC_RETURN_IF_ERROR(CheckAgreement(findings));
    const auto maps_all = [](const std::string& each) {
      return Reader(each).Take<Neighborhood>().maps_all != 0;
    };
    if (port_.streamed_ && !port_.nic_domain_ &&
        std::all_of(findings.begin(), findings.end(), maps_all)) {
      const Guard guard(port_.engine_);
      port_.streamed_ = false;
      prepare();
    }
    return absl::OkStatus();
  }

 private:
  absl::Status MeasureSegment() {
    const Offer mine = {0, options_.size, options_.contiguous, 0, kMeasuring};
    OSC_ASSIGN_OR_RETURN(const auto all, port_.team_.AllGather(Writer().Add(mine).bytes()));
    std::vector<uint64_t> starts = {0};
    bool contiguous = false;
    for (const std::string& each : all) {
      const auto offer = Reader(each).Take<Offer>();
      if (offer.flavor != kMeasuring) return FlavorsDiffer();
      contiguous = contiguous || offer.disp_unit != 0;
      if (offer.size > INT64_MAX - starts.back()) {
        return Error(ErrorClass::kNoMem, "the sizes add up to more than 2^63 bytes");
      }
      starts.push_back(starts.back() + offer.size);
    }
    if (contiguous) starts_ = std::move(starts);
    return absl::OkStatus();
  }

  absl::StatusOr<std::string> MakeOffer() {
    const Guard guard(port_.engine_);
    OSC_RETURN_IF_ERROR(port_.engine_.StartProgressThread());
    port_.engine_.graveyard().Sweep(port_.engine_.mailbox());
    wanted_ = directory_.allowed();
    if (!options_.transports.empty()) {
      const auto parsed = directory_.Parse(options_.transports);
      if (!parsed.ok()) return WithContext("hint osc_transport", parsed.status());
      wanted_ = *parsed;
    }
    port_.flavor_ = options_.flavor;
    nic_ = FindNic();
    port_.storage_ = std::make_shared<Port::Storage>();
    Port::Storage& storage = *port_.storage_;
    OSC_ASSIGN_OR_RETURN(storage.control,
                         Memory::Allocate(directory_, wanted_, options_.control_size, 1));
    std::memset(storage.control.data(), 0, options_.control_size);

    std::span<std::byte> data(options_.base, options_.size);
    if (options_.flavor == Flavor::kAllocate || options_.flavor == Flavor::kShared) {
      const uint64_t size = starts_.empty()     ? options_.size
                            : port_.rank() == 0 ? starts_.back()
                                                : 0;
      OSC_ASSIGN_OR_RETURN(storage.data,
                           Memory::Allocate(directory_, wanted_, size, options_.alignment));
      data = storage.data.bytes();
    }
    port_.local_base_ = data.data();
    port_.id_ = port_.engine_.AddSink(port_);

    Writer offer;
    offer.Add(Offer{port_.id_, options_.size, options_.disp_unit, wanted_,
                    static_cast<uint32_t>(options_.flavor), nic_,
                    port_.engine_.has_progress_thread() ? 1U : 0U});
    // Exposing may pin memory, so a transport that no route will take is left out.
    const TransportSet needed = LikelyRoutes() | nic_ | storage.control.provider();
    for (size_t index = 0; index < directory_.size(); ++index) {
      for (const std::span<std::byte> memory : {storage.control.bytes(), data}) {
        OSC_ASSIGN_OR_RETURN(const std::string key,
                             (needed >> index & 1) != 0 ? Expose(index, memory) : std::string());
        offer.AddText(key);
      }
    }
    return offer.bytes();
  }

  TransportSet FindNic() const {
    const bool fixed = options_.flavor == Flavor::kAllocate || options_.flavor == Flavor::kCreate;
    if (!options_.nic_atomics || !fixed) return 0;
    TransportSet common = wanted_;
    for (int rank = 0; rank < port_.size(); ++rank) {
      if (rank != port_.rank()) common &= directory_.Reach(port_.team_.peer(rank));
    }
    for (size_t index = 0; index < directory_.size(); ++index) {
      const Transport* const transport = directory_.transports()[index];
      if ((common >> index & 1) != 0 && transport != nullptr && transport->has_atomics()) {
        return TransportSet{1} << index;
      }
    }
    return 0;
  }

  // The routes, unless a peer wants other transports than this rank.
  TransportSet LikelyRoutes() const {
    TransportSet routes = 0;
    for (int rank = 0; rank < port_.size(); ++rank) {
      if (rank == port_.rank()) continue;
      const TransportSet usable = wanted_ & directory_.Reach(port_.team_.peer(rank));
      routes |= usable & (0 - usable);
    }
    return routes;
  }

  // The key is empty if the transport cannot reach the memory directly.
  absl::StatusOr<std::string> Expose(size_t index, std::span<std::byte> memory) {
    Transport* const transport = directory_.transports()[index];
    if (transport == nullptr || memory.empty()) return std::string();
    OSC_ASSIGN_OR_RETURN(auto region, transport->Expose(memory));
    if (region == nullptr) return std::string();
    port_.storage_->exposed_on |= TransportSet{1} << index;
    return port_.storage_->exposed.emplace_back(std::move(region))->key();
  }

  absl::StatusOr<std::string> AcceptAll(const std::vector<std::string>& offers,
                                        absl::FunctionRef<void()> prepare) {
    const Guard guard(port_.engine_);
    port_.members_.resize(offers.size());
    for (int rank = 0; rank < port_.size(); ++rank) {
      if (const absl::Status status = Accept(rank, offers[static_cast<size_t>(rank)]);
          !status.ok()) {
        return WithContext(absl::StrCat("rank ", rank), status);
      }
    }
    if (!starts_.empty()) {
      std::byte* const segment = port_.members_[0].base;
      for (size_t rank = 0; rank < offers.size(); ++rank) {
        port_.members_[rank].base = Displace(segment, starts_[rank]);
      }
      port_.local_base_ = port_.member(port_.rank()).base;
      PlaceNearThisThread({port_.local_base_, options_.size});
    }
    for (int rank = 0; rank < port_.size(); ++rank) {
      Member& member = port_.members_[static_cast<size_t>(rank)];
      if (member.control != nullptr) port_.neighbors_.push_back(rank);
      const bool dynamic = options_.flavor == Flavor::kDynamic;
      member.mapped =
          member.control != nullptr && !dynamic && (member.base != nullptr || member.size == 0);
      port_.streamed_ = port_.streamed_ || !member.mapped;
    }
    const bool maps_all = !port_.streamed_;
    // Peers may be unable to map this rank's own memory even though it maps all of theirs.
    port_.streamed_ = port_.streamed_ || (options_.flavor == Flavor::kCreate && port_.size() > 1) ||
                      port_.nic_domain_;
    prepare();
    const Neighborhood found = {port_.neighbors_[0], static_cast<int>(port_.neighbors_.size()),
                                maps_all ? 1 : 0};
    return Writer().Add(found).bytes();
  }

  absl::Status Accept(int rank, const std::string& bytes) {
    Member& member = port_.members_[static_cast<size_t>(rank)];
    Reader reader(bytes);
    const auto offer = reader.Take<Offer>();
    member.port = offer.port;
    member.size = offer.size;
    member.disp_unit = offer.disp_unit;
    member.serves = offer.has_progress_thread != 0;
    if (nic_ != 0) OSC_RETURN_IF_ERROR(AttachNic(rank, reader));
    if (rank == port_.rank()) {
      member.base = port_.local_base_;
      member.control = port_.storage_->control.data();
      member.transport = static_cast<uint8_t>(std::countr_zero(nic_ != 0 ? nic_ : wanted_));
      return absl::OkStatus();
    }
    const PeerIndex peer = port_.team_.peer(rank);
    OSC_ASSIGN_OR_RETURN(const size_t route, directory_.Choose(peer, wanted_ & offer.wanted));
    member.transport = static_cast<uint8_t>(route);
    const bool shared = options_.flavor == Flavor::kShared;
    bool can_share = false;
    for (size_t index = 0; index < directory_.size(); ++index) {
      const std::string control_key = reader.TakeText();
      const std::string data_key = reader.TakeText();
      // A shared window's memory is mapped whichever route its operations take.
      const bool reaches = (directory_.Reach(peer) >> index & 1) != 0;
      if (index != route && !(shared && reaches && !can_share)) continue;
      OSC_ASSIGN_OR_RETURN(auto control, Attach(index, peer, control_key));
      const bool maps = control != nullptr && control->mapped() != nullptr;
      if (index == route) member.attaches = control != nullptr;
      if (index == route && maps) {
        member.control = control->mapped();
        member.control_region = std::move(control);
      }
      if (shared && (can_share || !maps)) continue;
      can_share = maps;
      OSC_ASSIGN_OR_RETURN(member.region, Attach(index, peer, data_key));
      if (member.region != nullptr) member.base = member.region->mapped();
    }
    if (shared && !can_share) {
      return Error(ErrorClass::kRmaShared, "it cannot share memory with this rank");
    }
    return absl::OkStatus();
  }

  absl::Status AttachNic(int rank, Reader keys) {
    Member& member = port_.members_[static_cast<size_t>(rank)];
    const auto index = static_cast<size_t>(std::countr_zero(nic_));
    for (size_t skipped = 0; skipped < 2 * index; ++skipped) keys.TakeText();
    OSC_ASSIGN_OR_RETURN(member.nic_control,
                         Attach(index, port_.team_.peer(rank), keys.TakeText()));
    OSC_ASSIGN_OR_RETURN(member.nic_data, Attach(index, port_.team_.peer(rank), keys.TakeText()));
    if (member.nic_control != nullptr && (member.nic_data != nullptr || member.size == 0)) {
      return absl::OkStatus();
    }
    return Error(ErrorClass::kOther, "the NIC cannot reach its memory; use osc_atomics=cpu");
  }

  absl::StatusOr<std::unique_ptr<RemoteRegion>> Attach(size_t index, PeerIndex peer,
                                                       const std::string& key) {
    if (key.empty()) return nullptr;
    return directory_.transports()[index]->Attach(peer, key);
  }

  // A lock on a whole host is only sound if its ranks all map each other.
  static absl::Status CheckAgreement(const std::vector<std::string>& findings) {
    absl::flat_hash_map<int, int> counts;
    for (const std::string& each : findings) ++counts[Reader(each).Take<Neighborhood>().first];
    for (const std::string& each : findings) {
      if (const auto found = Reader(each).Take<Neighborhood>();
          counts[found.first] != found.count) {
        return Error(ErrorClass::kOther,
                     absl::StrCat("only some ranks on the host of rank ", found.first,
                                  " can map each other's memory; choose a network transport"));
      }
    }
    return absl::OkStatus();
  }

  static absl::Status FlavorsDiffer() {
    return Error(ErrorClass::kRmaFlavor, "the ranks ask for different kinds of window");
  }

  static constexpr uint32_t kMeasuring = UINT32_MAX;

  Port& port_;
  Directory& directory_;
  PortOptions options_;
  TransportSet wanted_ = 0;
  TransportSet nic_ = 0;
  // Where each rank's part of a contiguous shared window starts, and then where the last ends.
  std::vector<uint64_t> starts_;
};

// Not by way of their ports, which may not know their members yet.
void Port::AbortOthers(const absl::Status& why) {
  const absl::string_view message = why.message().substr(0, kPieceSize);
  const Record record = {.kind = Kind::kAbort,
                         .size = static_cast<uint32_t>(sizeof(uint64_t) + message.size())};
  for (int other = 0; other < size(); ++other) {
    if (other == rank()) continue;
    std::memcpy(Store(LinkTo(other).Append(record), member(other).port), message.data(),
                message.size());
  }
  engine_.PushAll();
}

absl::Status Port::Connect(const absl::StatusOr<PortOptions>& options,
                           absl::FunctionRef<void()> prepare) {
  absl::Status status = PortSetup(*this).Run(options, prepare);
  if (!status.ok()) {
    const Guard guard(engine_);
    // If a rank died in the last all-gather, others may have got through it.
    const bool agreed = ErrorClassOf(status) != ErrorClass::kProcAborted;
    if (!agreed && !neighbors_.empty()) AbortOthers(status);
    engine_.Dispose(Close(), agreed);
  }
  return status;
}

}  // namespace osc::transport
