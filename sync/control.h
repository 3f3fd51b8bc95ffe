// The words in each rank's control block that synchronization works on. Neighbours change them
// with CPU atomics; the rank's handlers do it for everyone else. All start as zero.
//
// Accesses are sequentially consistent unless they say otherwise. Each change publishes the data
// written before it, and is followed by a look at a sleeper count or at another lock word that
// must not move ahead of it.
#pragma once

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>

#include "transport/cpu.h"
#include "transport/port.h"

namespace osc::sync {

// `Word` is an atomic, or stands for one that the NIC changes.
template <typename Word>
struct BasicLockWords {
  static constexpr uint64_t kReader = 1;
  static constexpr uint64_t kWaitingWriter = uint64_t{1} << 32;
  static constexpr uint64_t kWriter = uint64_t{1} << 63;
  static constexpr uint64_t kReaders = kWaitingWriter - kReader;
  static constexpr uint64_t kWaitingWriters = kWriter - kWaitingWriter;

  Word state;
  // Waiting writers take turns.
  Word next_ticket;
  Word serving;
  // Readers that passed waiting writers since a writer last got in.
  Word passes;
};
using LockWords = BasicLockWords<std::atomic<uint64_t>>;

// Used in the block of a host's first rank only.
struct HostWords {
  // Holders of LockAll, each a reader of every lock on the host.
  std::atomic<uint32_t> readers;
  std::atomic<uint32_t> waiting_writers;
  std::atomic<uint32_t> passes;
  // Sleeping lock waiters, and queued requests, on the whole host.
  std::atomic<uint32_t> sleepers;
};

struct PeerWords {
  // How often the peer has posted to this rank, and completed an epoch on it.
  std::atomic<uint32_t> posts;
  std::atomic<uint32_t> completes;
  // The peer holds or wants this rank's lock, or LockAll: waiters watch for its death. A claim is
  // set before the lock word changes and cleared after it has changed back, so that no death leaves
  // a lock without one. Relaxed: those changes are both acquire and release, and waiters poll.
  std::atomic<bool> claims_lock;
  std::atomic<bool> claims_host;
};

struct Control {
  static constexpr size_t kRounds = 32;

  static constexpr size_t SizeFor(int ranks) {
    return sizeof(Control) + static_cast<size_t>(ranks) * sizeof(PeerWords);
  }
  PeerWords& peer(int rank) { return reinterpret_cast<PeerWords*>(this + 1)[rank]; }

  // This rank's sleeping waiters and queued lock requests.
  alignas(transport::kCacheLine) std::atomic<uint32_t> sleepers;
  alignas(transport::kCacheLine) LockWords lock;
  alignas(transport::kCacheLine) HostWords host;
  // By parity of the barrier, since a peer can be one barrier ahead. Relaxed: `arrivals` orders it.
  alignas(transport::kCacheLine) std::array<std::atomic<uint64_t>, 2> vetoes;
  std::array<std::atomic<uint32_t>, kRounds> arrivals;
};

// Null unless the rank is a neighbour. The block starts the port's control memory.
inline Control* ControlOf(const transport::Port& port, int rank) {
  return reinterpret_cast<Control*>(port.member(rank).control);
}

}  // namespace osc::sync
