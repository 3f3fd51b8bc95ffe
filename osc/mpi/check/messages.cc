// The host's sends, receives and probes.
#include <tuple>

#include "osc/mpi/check/follow.h"
#include "osc/mpi/check/ledger.h"

namespace {

using osc::mpi::Address;
using osc::mpi::ledger;
using Kind = osc::mpi::Ledger::Kind;

// Runs `call` with a status that is really filled in, and then notes the message that it got.
template <typename Call>
int Receiving(const Address& from, MPI_Status* given, Call call, bool take = true,
              const int* found = nullptr) {
  MPI_Status own;
  MPI_Status* const status = given == MPI_STATUS_IGNORE ? &own : given;
  const int code = call(status);
  if (code == MPI_SUCCESS && (found == nullptr || *found != 0))
    ledger().Receive(from, *status, take);
  return code;
}

int Send(auto host, const void* data, auto count, MPI_Datatype type, int to, int tag, MPI_Comm comm,
         auto... request) {
  ledger().Send(ledger().AddressOf(comm, to, tag));
  return host(data, count, type, to, tag, comm, request...);
}

template <Kind kKind>
int Tracked(auto host, auto* data, auto count, MPI_Datatype type, int peer, int tag, MPI_Comm comm,
            MPI_Request* request) {
  const int code = host(data, count, type, peer, tag, comm, request);
  if (code == MPI_SUCCESS) ledger().Track(*request, kKind, ledger().AddressOf(comm, peer, tag));
  return code;
}

int Receive(auto host, void* data, auto count, MPI_Datatype type, int from, int tag, MPI_Comm comm,
            MPI_Status* given) {
  return Receiving(ledger().AddressOf(comm, from, tag), given, [&](MPI_Status* status) {
    return host(data, count, type, from, tag, comm, status);
  });
}

// The arguments end with the source, its tag, the communicator, and a status or a request.
template <typename... Arguments>
int SendAndReceive(auto host, Arguments... given) {
  constexpr size_t kDestination = 3;
  constexpr size_t kLast = sizeof...(Arguments) - 1;
  std::tuple arguments(given...);
  const MPI_Comm comm = std::get<kLast - 1>(arguments);
  ledger().Send(ledger().AddressOf(comm, std::get<kDestination>(arguments),
                                   std::get<kDestination + 1>(arguments)));
  const Address from =
      ledger().AddressOf(comm, std::get<kLast - 3>(arguments), std::get<kLast - 2>(arguments));
  auto& last = std::get<kLast>(arguments);
  if constexpr (std::is_same_v<decltype(last), MPI_Status*&>) {
    return Receiving(from, last, [&](MPI_Status* status) {
      last = status;
      return std::apply(host, arguments);
    });
  } else {
    const int code = host(given...);
    if (code == MPI_SUCCESS) ledger().Track(*last, Kind::kReceive, from);
    return code;
  }
}

int Probe(auto host, int from, int tag, MPI_Comm comm, MPI_Status* given) {
  return Receiving(
      ledger().AddressOf(comm, from, tag), given,
      [&](MPI_Status* status) { return host(from, tag, comm, status); }, /*take=*/false);
}

int TryProbe(auto host, int from, int tag, MPI_Comm comm, int* found, MPI_Status* given) {
  return Receiving(
      ledger().AddressOf(comm, from, tag), given,
      [&](MPI_Status* status) { return host(from, tag, comm, found, status); }, /*take=*/false,
      found);
}

int Claim(auto host, int from, int tag, MPI_Comm comm, MPI_Message* message, MPI_Status* given) {
  return Receiving(ledger().AddressOf(comm, from, tag), given,
                   [&](MPI_Status* status) { return host(from, tag, comm, message, status); });
}

int TryClaim(auto host, int from, int tag, MPI_Comm comm, int* found, MPI_Message* message,
             MPI_Status* given) {
  return Receiving(
      ledger().AddressOf(comm, from, tag), given,
      [&](MPI_Status* status) { return host(from, tag, comm, found, message, status); },
      /*take=*/true, found);
}

int Start(auto host, MPI_Request* request) {
  if (request != nullptr) ledger().Start(*request);
  return host(request);
}

int StartAll(auto host, int count, MPI_Request* requests) {
  for (int i = 0; requests != nullptr && i < count; ++i) ledger().Start(requests[i]);
  return host(count, requests);
}

}  // namespace

OSC_FOLLOW_COUNTED(Send, 6, Send);
OSC_FOLLOW_COUNTED(Bsend, 6, Send);
OSC_FOLLOW_COUNTED(Rsend, 6, Send);
OSC_FOLLOW_COUNTED(Ssend, 6, Send);
OSC_FOLLOW_COUNTED(Isend, 7, Send);
OSC_FOLLOW_COUNTED(Ibsend, 7, Send);
OSC_FOLLOW_COUNTED(Irsend, 7, Send);
OSC_FOLLOW_COUNTED(Issend, 7, Send);
OSC_FOLLOW_COUNTED(Send_init, 7, Tracked<Kind::kPersistentSend>);
OSC_FOLLOW_COUNTED(Bsend_init, 7, Tracked<Kind::kPersistentSend>);
OSC_FOLLOW_COUNTED(Rsend_init, 7, Tracked<Kind::kPersistentSend>);
OSC_FOLLOW_COUNTED(Ssend_init, 7, Tracked<Kind::kPersistentSend>);
OSC_FOLLOW_COUNTED(Recv, 7, Receive);
OSC_FOLLOW_COUNTED(Irecv, 7, Tracked<Kind::kReceive>);
OSC_FOLLOW_COUNTED(Recv_init, 7, Tracked<Kind::kPersistentReceive>);
OSC_FOLLOW_COUNTED(Sendrecv, 12, SendAndReceive);
OSC_FOLLOW_COUNTED(Sendrecv_replace, 9, SendAndReceive);
#if MPI_VERSION >= 4
OSC_FOLLOW_COUNTED(Isendrecv, 12, SendAndReceive);
OSC_FOLLOW_COUNTED(Isendrecv_replace, 9, SendAndReceive);
#endif
OSC_FOLLOW(Probe, 4, Probe);
OSC_FOLLOW(Iprobe, 5, TryProbe);
OSC_FOLLOW(Mprobe, 5, Claim);
OSC_FOLLOW(Improbe, 6, TryClaim);
OSC_FOLLOW(Start, 1, Start);
OSC_FOLLOW(Startall, 2, StartAll);
