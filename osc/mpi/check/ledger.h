// Carries the race checker's clock along the host's messages. Before each message the sender posts
// a notice with its clock, on a communicator of our own; whoever receives the message merges it.
//
//   ledger().Send(ledger().AddressOf(comm, destination, tag));
//   ledger().Receive(ledger().AddressOf(comm, source, tag), status);
//
// Messages from one rank with one tag are matched to notices in order. Where that may be wrong, the
// latest notice is taken, which can only add ordering. Any thread may call the methods.
#pragma once

#include <mpi.h>

#include <cstdint>
#include <deque>
#include <list>
#include <map>
#include <memory>
#include <mutex>
#include <utility>
#include <vector>

#include "debug/check/clock.h"

namespace osc::mpi {

// The other end of a message, as a call names it.
struct Address {
  // Its rank in MPI_COMM_WORLD, or a negative number if there is none.
  int InWorld(int peer) const {
    return peer >= 0 && peer < std::ssize(*world_ranks) ? (*world_ranks)[static_cast<size_t>(peer)]
                                                        : -1;
  }

  std::shared_ptr<const std::vector<int>> world_ranks;
  uint64_t comm;
  int rank;
  int tag;
};

// A collective on the clocks that runs beside one of the program's.
struct Companion {
  debug::Times mine = *debug::Now();
  debug::Times merged = mine;
  MPI_Request request = MPI_REQUEST_NULL;
};

class Ledger {
 public:
  // Both are collective on MPI_COMM_WORLD.
  void Open();
  void Close();

  Address AddressOf(MPI_Comm comm, int rank, int tag);
  void Send(const Address& to);
  // For a blocking call. A probe does not `take` the message.
  void Receive(const Address& from, const MPI_Status& status, bool take = true);

  enum class Kind : uint8_t { kReceive, kPersistentReceive, kPersistentSend };
  void Track(MPI_Request request, Kind kind, Address address);
  void Track(MPI_Request request, std::unique_ptr<Companion> companion);
  void Start(MPI_Request request);

  // A tracked request's number, or zero. A handle is no name for it once the host has completed it,
  // since another thread may be given the same.
  uint64_t Find(MPI_Request request);
  void Complete(uint64_t number, const MPI_Status& status, bool take);
  void Free(MPI_Request request);

 private:
  struct Tracked {
    MPI_Request handle;
    Kind kind = Kind::kReceive;
    Address address = {};
    // When it was posted; zero while it is not.
    uint64_t posted = 0;
    std::unique_ptr<Companion> companion = nullptr;
  };
  struct Notice {
    std::vector<uint64_t> words;
    MPI_Request request = MPI_REQUEST_NULL;
  };
  // Those from one rank with one tag.
  struct Queue {
    std::deque<std::vector<uint64_t>> notices;
    // They are of several communicators, whose messages may be received in any order.
    bool mixed = false;
  };

  void Post(const Address& to);
  void Collect(int source);
  void Match(std::unique_lock<std::mutex>& lock, const Address& from, const MPI_Status& status,
             uint64_t posted, bool take);
  bool MayBeOvertaken(int source, int tag, uint64_t posted) const;
  void Erase(uint64_t number);

  std::mutex mutex_;
  MPI_Comm notices_ = MPI_COMM_NULL;
  int keyval_ = MPI_KEYVAL_INVALID;
  bool in_order_ = true;
  bool missed_one_ = false;
  uint64_t last_number_ = 0;
  std::list<Notice> sending_;
  std::map<std::pair<int, int>, Queue> queues_;
  std::map<uint64_t, Tracked> tracked_;
  std::map<MPI_Request, uint64_t> numbers_;
};

Ledger& ledger();

}  // namespace osc::mpi
