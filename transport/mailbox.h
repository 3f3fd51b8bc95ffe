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

// No collective has these rounds. In this one the context is a port, whose memory the sender has
// let go of.
inline constexpr uint32_t kReleaseRound = UINT32_MAX;
// This one tells why no collective of the context can succeed any more. It is one record long.
inline constexpr uint32_t kBrokenRound = UINT32_MAX - 1;

class Mailbox {
 public:
  // Numbers the collectives of a context, equally on all its members.
  uint32_t NextSequence(uint64_t context) { return sequences_[context]++; }

  bool Deliver(const Record& record, std::span<const std::byte> body) {
    Reader reader(body);
    const auto key = reader.Take<GatherKey>();
    if (!reader.ok()) return false;
    if (key.round == kBrokenRound) {
      Break(key.context, reader.TakeRest());
      return true;
    }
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

  // The first reason stays.
  void Break(uint64_t context, const std::string& why) { broken_.try_emplace(context, why); }
  const std::string* WhyBroken(uint64_t context) const {
    const auto found = broken_.find(context);
    return found == broken_.end() ? nullptr : &found->second;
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
  absl::flat_hash_map<uint64_t, std::string> broken_;
};

}  // namespace osc::transport
