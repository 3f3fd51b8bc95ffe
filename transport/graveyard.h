// Keeps a failed window's memory from reuse while a peer may still write to it.
//
//   graveyard.Bury(std::move(remains), holders);  // each holder sends a letter when it lets go
//   graveyard.Sweep(mailbox);                     // before allocating
#pragma once

#include <memory>
#include <vector>

#include "transport/link.h"
#include "transport/mailbox.h"

namespace osc::transport {

// The memory of a closed window.
using Remains = std::shared_ptr<void>;

class Graveyard {
 public:
  // A peer that can reach the memory without this process's help.
  struct Holder {
    Link* link;
    GatherKey release;
  };

  // Keeps the memory until each holder has released it or died.
  void Bury(Remains remains, std::vector<Holder> holders) {
    graves_.push_back({std::move(remains), std::move(holders)});
  }
  // For when the holders are unknown.
  void KeepForGood(Remains remains) { kept_.push_back(std::move(remains)); }

  void Sweep(Mailbox& mailbox);

 private:
  struct Grave {
    Remains remains;
    std::vector<Holder> holders;
  };

  std::vector<Grave> graves_;
  std::vector<Remains> kept_;
};

}  // namespace osc::transport
