#include "transport/graveyard.h"

#include "transport/error.h"

namespace osc::transport {

void Graveyard::Sweep(Mailbox& mailbox) {
  for (Grave& grave : graves_) {
    std::erase_if(grave.holders, [&](const Holder& holder) {
      // A link that ended in any other way leaves a living peer with its mappings.
      return mailbox.Take(holder.release).has_value() ||
             ErrorClassOf(holder.link->Health(/*probe=*/true)) == ErrorClass::kProcAborted;
    });
  }
  std::erase_if(graves_, [](const Grave& grave) { return grave.holders.empty(); });
}

}  // namespace osc::transport
