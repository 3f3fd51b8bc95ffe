// Holds all-gather messages from their arrival until the collective that they belong to takes them.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <tuple>

#include "absl/container/flat_hash_map.h"
#include "transport/record.h"
#include "transport/wire.h"

namespace osc::transport {

struct GatherKey {
  uint64_t context;
  uint32_t sequence;
  uint32_t round;
};

class Mailbox {
 public:
  // Numbers the collectives of a context, equally on all its members.
  uint32_t NextSequence(uint64_t context) { return sequences_[context]++; }

  bool Deliver(const Record& record, std::span<const std::byte> body) {
    Reader reader(body);
    const auto key = reader.Take<GatherKey>();
    if (!reader.ok()) return false;
    Letter& letter = letters_[Tie(key)];
    letter.bytes += reader.TakeRest();
    letter.complete = (record.flags & kLast) != 0;
    return true;
  }

  std::optional<std::string> Take(const GatherKey& key) {
    const auto found = letters_.find(Tie(key));
    if (found == letters_.end() || !found->second.complete) return std::nullopt;
    return std::move(letters_.extract(found).mapped().bytes);
  }

 private:
  struct Letter {
    std::string bytes;
    bool complete = false;
  };
  using Tied = std::tuple<uint64_t, uint32_t, uint32_t>;
  static Tied Tie(const GatherKey& key) { return {key.context, key.sequence, key.round}; }

  absl::flat_hash_map<Tied, Letter> letters_;
  absl::flat_hash_map<uint64_t, uint32_t> sequences_;
};

}  // namespace osc::transport
