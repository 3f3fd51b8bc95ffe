#include "transport/directory.h"

#include <sys/random.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <bit>
#include <fstream>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "transport/error.h"
#include "transport/record.h"
#include "transport/settings.h"
#include "transport/wire.h"

namespace osc::transport {
namespace {

constexpr TransportSet kAll = ~TransportSet{0};

TransportSet Only(size_t index) { return TransportSet{1} << index; }

absl::StatusOr<Identity> IdentifySelf() {
  Identity self;
  if (getrandom(&self.id, sizeof self.id, 0) != sizeof self.id) return SystemError("getrandom");
  std::string boot;
  struct stat processes{};
  struct stat network{};
  if (!(std::ifstream("/proc/sys/kernel/random/boot_id") >> boot) ||
      stat("/proc/self/ns/pid", &processes) != 0 || stat("/proc/self/ns/net", &network) != 0) {
    return SystemError("cannot identify this host from /proc");
  }
  self.network = Fingerprint(absl::StrCat(boot, " ", network.st_ino));
  self.host =
      Fingerprint(absl::StrCat(self.network, " ", processes.st_ino, " ", SettingValue("OSC_HOST")));
  return self;
}

}  // namespace

uint64_t Fingerprint(const std::string& bytes) {
  uint64_t hash = 0xcbf29ce484222325;  // FNV-1a
  for (const char byte : bytes) hash = (hash ^ static_cast<uint8_t>(byte)) * 0x100000001b3;
  return hash;
}

absl::StatusOr<Directory> Directory::Open() {
  OSC_RETURN_IF_ERROR(CheckSettingNames());
  if (Components().size() > 8 * sizeof kAll) {
    return Error(ErrorClass::kOther, "more than 32 transports are registered");
  }
  Directory directory;
  OSC_ASSIGN_OR_RETURN(directory.self_, IdentifySelf());
  for (const Component& component : Components()) {
    auto transport = component.open(directory.self_);
    // A mistake in a setting is the user's to fix, not a reason to take another transport.
    if (ErrorClassOf(transport.status()) == ErrorClass::kArg) return transport.status();
    directory.unusable_.push_back(transport.status());
    directory.owned_.push_back(transport.ok() ? *std::move(transport) : nullptr);
    directory.transports_.push_back(directory.owned_.back().get());
  }
  const auto allowed = directory.Parse(SettingValue("OSC_TRANSPORT"));
  if (!allowed.ok()) return WithContext("OSC_TRANSPORT", allowed.status());
  directory.allowed_ = *allowed;
  return directory;
}

void Directory::LeaveToParent() {
  for (Transport*& transport : transports_) {
    if (transport != nullptr) std::exchange(transport, nullptr)->LeaveToParent();
  }
}

absl::StatusOr<TransportSet> Directory::Parse(const std::string& names) const {
  TransportSet set = 0;
  for (const auto word : absl::StrSplit(names, ',', absl::SkipWhitespace())) {
    const std::string name(absl::StripAsciiWhitespace(word));
    size_t index = 0;
    while (index < size() && Components()[index].name != name) ++index;
    if (index == size()) {
      return Error(ErrorClass::kInfoValue, absl::StrCat("there is no transport '", name,
                                                        "'; this program has ", Names(kAll)));
    }
    OSC_RETURN_IF_ERROR(WithContext(absl::StrCat(name, " is unusable here"), unusable_[index]));
    set |= Only(index);
  }
  return set == 0 ? kAll : set;
}

std::string Directory::Names(TransportSet set) const {
  std::string names;
  for (size_t index = 0; index < size(); ++index) {
    if ((set & Only(index)) == 0) continue;
    absl::StrAppend(&names, names.empty() ? "" : ",", Components()[index].name);
  }
  return names;
}

absl::StatusOr<std::string> Directory::Card(bool beyond_loopback) {
  Writer card;
  card.Add(kProtocolVersion).AddText(Names(kAll)).Add(allowed_);
  for (size_t index = 0; index < size(); ++index) {
    const absl::StatusOr<std::string> address = transports_[index] != nullptr
                                                    ? transports_[index]->Address(beyond_loopback)
                                                    : unusable_[index];
    if (ErrorClassOf(address.status()) == ErrorClass::kArg) return address.status();
    card.Add(static_cast<uint8_t>(address.ok()));
    card.AddText(address.ok() ? *address : std::string(address.status().message()));
  }
  return card.bytes();
}

absl::StatusOr<PeerIndex> Directory::Meet(const Identity& identity, const std::string& card) {
  if (identity.id == self_.id) return kSelf;
  if (const auto known = index_of_.find(identity.id); known != index_of_.end()) {
    return known->second;
  }
  Reader reader(card);
  if (reader.Take<uint32_t>() != kProtocolVersion) {
    return Error(ErrorClass::kOther, "it runs an incompatible version of osc");
  }
  if (const std::string names = reader.TakeText(); names != Names(kAll)) {
    return Error(ErrorClass::kOther, absl::StrCat("it was linked with the transports ", names,
                                                  ", and this rank with ", Names(kAll)));
  }
  const auto peer_index = static_cast<PeerIndex>(peers_.size());
  Peer& peer = peers_.emplace_back();
  index_of_[identity.id] = peer_index;
  peer.allowed = reader.Take<TransportSet>();
  for (size_t index = 0; index < size(); ++index) {
    const bool offered = reader.Take<uint8_t>() != 0;
    const std::string address = reader.TakeText();
    absl::Status obstacle = offered ? unusable_[index] : Error(ErrorClass::kOther, address);
    if (obstacle.ok()) obstacle = transports_[index]->AddPeer(peer_index, identity, address);
    if (obstacle.ok()) peer.reach |= Only(index);
    // Most peers have the same obstacles, and copies of a status share their text.
    if (peer_index != 0 && obstacle == peers_[peer_index - 1].obstacles[index]) {
      obstacle = peers_[peer_index - 1].obstacles[index];
    }
    peer.obstacles.push_back(std::move(obstacle));
  }
  return peer_index;
}

absl::StatusOr<size_t> Directory::Choose(PeerIndex peer, TransportSet wanted) const {
  if (const TransportSet usable = wanted & Reach(peer); usable != 0) {
    return static_cast<size_t>(std::countr_zero(usable));
  }
  std::string reasons = "no transport reaches it";
  for (size_t index = 0; index < size(); ++index) {
    const absl::Status& obstacle = peers_[peer].obstacles[index];
    absl::StrAppend(&reasons, "; ", Components()[index].name, ": ",
                    (wanted & Only(index)) == 0 ? "not asked for by both ends"
                    : obstacle.ok()             ? "it cannot reach this rank"
                                                : obstacle.message());
  }
  return Error(ErrorClass::kOther, reasons);
}

}  // namespace osc::transport
