// The target's side of a window: checks and carries out each origin's requests, in order. Used
// under the engine's lock, and never blocks: a request that must wait is held back, with all that
// follow it from the same origin.
#pragma once

#include <cstddef>
#include <cstdint>
#include <deque>
#include <span>
#include <vector>

#include "transport/access.h"
#include "transport/layout/pattern.h"
#include "transport/layout/shape.h"
#include "transport/link.h"
#include "transport/record.h"
#include "transport/regions.h"
#include "transport/wire.h"

namespace osc::transport {

class Port;

// Serves one origin.
class Server {
 public:
  Server(Port& port, int rank, Link& link, const Selector& selector)
      : port_(port), rank_(rank), link_(link), selector_(selector) {}

  void OnRecord(const Record& record, std::span<const std::byte> body);
  std::byte* OnBulk(const Record& record, std::span<const std::byte> body, size_t size);
  void OnBulkDone() { bulk_arriving_ = false; }
  // Returns whether any held-back request went through.
  bool Retry();
  bool holds_back() const { return !held_.empty(); }
  void EndAllLeases() { leased_.clear(); }

  // The rest is for handlers.
  int rank() const { return rank_; }
  // Reads what Route::Transfer wrote and leaves `reader` at the data. On false,
  // the request has been refused or the link dropped.
  bool Locate(const Record& record, Reader& reader, bool carries_data, Place& place);
  // Returns where the reply's data goes.
  std::byte* Reply(size_t size);
  // Whether uncopied replies have yet to read the window, so that the epoch cannot end.
  bool Lending() const { return link_.sent() < last_borrowed_; }
  void Refuse(const Record& record, const Place& place);
  void Reject(const char* what) { link_.Reject(what); }

 private:
  struct Held {
    Record record;
    std::vector<std::byte> body;
    std::vector<std::byte> bulk;
  };

  bool Handle(const Record& record, std::span<const std::byte> body);
  void Put(const Record& record, Reader reader);
  void Get(const Record& record, Reader reader);
  void CopySeries(const Record& record, std::span<const std::byte> body);
  void Lease(Reader reader);
  void EndLease(Reader reader);
  void DefineShape(const Record& record, std::span<const std::byte> body);
  std::byte* BulkDestination(const Record& record, std::span<const std::byte> body, size_t size);
  bool ReadPlace(const Record& record, Reader& reader, Place& place);
  bool ReadPiece(Reader& reader, Place& place);
  bool Admit(const Record& record, Place& place, uint64_t size);
  Held* Hold(const Record& record, std::span<const std::byte> body, size_t bulk_size);

  Port& port_;
  const int rank_;
  Link& link_;
  const Selector selector_;
  uint64_t last_borrowed_ = 0;

  std::deque<Held> held_;
  size_t held_bytes_ = 0;
  bool bulk_arriving_ = false;
  std::vector<Shape> shapes_;
  std::vector<std::byte> arriving_shape_;
  std::vector<Regions::Exposure> leased_;
};

// Carries out a kind of request that the transport layer does not know.
class Handler {
 public:
  // False holds the request back; it is offered again later.
  virtual bool Handle(Server& server, const Record& record, std::span<const std::byte> body) = 0;

 protected:
  ~Handler() = default;
};

}  // namespace osc::transport
