// Two ranks in one process, joined by a transport of strings whose contents a test can replace.
//
//   Pair pair;
//   pair.OnBoth([&](const World& world) { return world.Barrier(); });
//   pair.inbox(0) = "anything";
//   pair.world(0).Progress();
#pragma once

#include <array>
#include <functional>
#include <optional>
#include <string>

#include "osc/osc.h"

namespace osc::reliability {

// One may exist at a time.
class Pair {
 public:
  Pair();

  // Runs both ranks' part of something collective, on two threads. Aborts on an error.
  void OnBoth(const std::function<absl::Status(const World&)>& part);
  const World& world(int rank) const { return *worlds_[static_cast<size_t>(rank)]; }

  // What has yet to reach the rank. Not for use during OnBoth.
  static std::string& inbox(int rank);
  // The most that one Poll delivers.
  static void SetDeliverySize(size_t size);

 private:
  std::array<std::optional<World>, 2> worlds_;
};

}  // namespace osc::reliability
