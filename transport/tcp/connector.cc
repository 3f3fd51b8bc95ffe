#include "transport/tcp/connector.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "transport/error.h"
#include "transport/settings.h"

namespace osc::transport::tcp {
namespace {

constexpr char kInterfacesSetting[] = "OSC_TCP_INTERFACES";

}  // namespace

Connector::Connector(const Identity& self, std::chrono::seconds timeout, Listener listener,
                     Dialer dialer)
    : self_(self), timeout_(timeout), listener_(std::move(listener)), dialer_(std::move(dialer)) {}

absl::StatusOr<Connector> Connector::Create(const Identity& self, std::chrono::seconds timeout,
                                            Epoll& epoll, uint64_t tag) {
  OSC_ASSIGN_OR_RETURN(Listener listener, Listener::Create(self.id, timeout));
  OSC_ASSIGN_OR_RETURN(Dialer dialer, Dialer::Create(listener.card().secret, timeout));
  OSC_RETURN_IF_ERROR(epoll.Watch(listener.descriptor(), EPOLLIN, tag));
  OSC_RETURN_IF_ERROR(epoll.Watch(dialer.descriptor(), EPOLLIN, tag));
  Connector connector(self, timeout, std::move(listener), std::move(dialer));
  if (!SettingValue(kInterfacesSetting).empty()) OSC_RETURN_IF_ERROR(connector.ReadInterfaces());
  return connector;
}

absl::Status Connector::ReadInterfaces() {
  OSC_ASSIGN_OR_RETURN(local_addresses_, LocalAddresses());
  auto chosen = Choose(local_addresses_, SettingValue(kInterfacesSetting));
  if (!chosen.ok()) return WithContext(kInterfacesSetting, chosen.status());
  chosen_addresses_ = *std::move(chosen);
  if (!chosen_addresses_.empty()) return absl::OkStatus();
  std::string known;
  for (const LocalAddress& address : local_addresses_) {
    absl::StrAppend(&known, known.empty() ? "" : ", ", address.interface, " ",
                    address.subnet.ip.ToString());
  }
  return BadSetting(kInterfacesSetting, "names or subnets that match one of " + known);
}

// Processes on one network always meet on loopback; the setting can only choose its address.
absl::Status Connector::ListenOnLoopback() {
  for (const LocalAddress& address : chosen_addresses_) {
    if (address.subnet.ip.is_loopback()) return listener_.Open(address.subnet.ip);
  }
  const absl::Status v4 = listener_.Open(*Ip::Parse("127.0.0.1"));
  return v4.ok() || listener_.Open(*Ip::Parse("::1")).ok() ? absl::OkStatus() : v4;
}

absl::Status Connector::ListenBeyondLoopback() {
  OSC_RETURN_IF_ERROR(ReadInterfaces());
  // One address may be unusable, as a new IPv6 one is for a moment, while others serve.
  absl::Status failure;
  for (const LocalAddress& address : chosen_addresses_) {
    if (!address.subnet.ip.is_loopback()) failure.Update(listener_.Open(address.subnet.ip));
  }
  return listener_.card().endpoints.size() > 1 ? absl::OkStatus() : failure;
}

absl::StatusOr<std::string> Connector::Address(bool beyond_loopback) {
  // Only now, so that a process that merely allocates memory has no socket.
  OSC_RETURN_IF_ERROR(ListenOnLoopback());
  if (beyond_loopback) OSC_RETURN_IF_ERROR(ListenBeyondLoopback());
  return listener_.card().Serialize();
}

std::vector<Endpoint> Connector::Candidates(const Identity& peer,
                                            std::vector<Endpoint> endpoints) const {
  const bool same_network = peer.network == self_.network;
  std::erase_if(endpoints, [&](const Endpoint& endpoint) {
    if (same_network) return !endpoint.ip.is_loopback();
    // A container bridge has the same address on every host; dialling it would reach this one.
    return endpoint.ip.is_loopback() ||
           std::ranges::any_of(local_addresses_, [&](const LocalAddress& local) {
             return local.subnet.ip == endpoint.ip;
           });
  });
  std::stable_partition(endpoints.begin(), endpoints.end(), [&](const Endpoint& endpoint) {
    return std::ranges::any_of(chosen_addresses_, [&](const LocalAddress& local) {
      return local.subnet.Contains(endpoint.ip);
    });
  });
  return endpoints;
}

absl::Status Connector::AddPeer(PeerIndex peer, const Identity& identity,
                                const std::string& address) {
  OSC_ASSIGN_OR_RETURN(Card card, Card::Parse(address));
  card.endpoints = Candidates(identity, std::move(card.endpoints));
  if (card.endpoints.empty()) {
    return Error(
        ErrorClass::kOther,
        absl::StrCat("the peer listens on no address that this host could reach; check its "
                     "interfaces and ",
                     kInterfacesSetting));
  }
  contacts_[peer] = {identity.id, std::move(card)};
  indices_[identity.id] = peer;
  return absl::OkStatus();
}

Hello Connector::HelloTo(PeerIndex peer) const {
  const Contact& contact = contacts_.at(peer);
  return {.from = self_.id, .to = contact.id, .secret_of_receiver = contact.card.secret};
}

void Connector::Connect(PeerIndex peer) {
  dialer_.Start(peer, HelloTo(peer), contacts_.at(peer).card.endpoints);
}

bool Connector::Admit(PeerIndex peer, const Caller& caller) {
  if (!contacts_.contains(peer)) return false;
  // When calls cross, both ends keep the one from the lower id.
  if (self_.id < caller.id && dialer_.AwaitsAnswer(peer)) return false;
  Configure(caller.socket, timeout_);
  return SendHello(caller.socket.get(), HelloTo(peer));
}

std::vector<Dialer::Outcome> Connector::TakeOutcomes() {
  std::vector<Dialer::Outcome> outcomes = dialer_.TakeOutcomes();
  for (const Dialer::Outcome& outcome : outcomes) contacts_.erase(outcome.peer);
  for (Caller& caller : listener_.TakeCallers()) {
    const auto index = indices_.find(caller.id);
    if (index == indices_.end() || !Admit(index->second, caller)) continue;
    dialer_.Cancel(index->second);
    contacts_.erase(index->second);
    outcomes.push_back({index->second, std::move(caller.socket)});
  }
  return outcomes;
}

}  // namespace osc::transport::tcp
