// Copies one rank's output to ours in whole lines, so that ranks do not split each other's.
#pragma once

#include <string>

#include "absl/status/statusor.h"
#include "transport/descriptor.h"

namespace osc::launcher {

class LineForwarder {
 public:
  // Returns the descriptor that the rank should write to. A terminal is handed over as it is, since
  // programs write whole lines and prompts to one, and hold them back from a pipe.
  absl::StatusOr<transport::Descriptor> Open(int destination);

  // Call Forward when this is readable. Negative if there is nothing to wait for.
  int descriptor() const { return source_.get(); }
  void Forward();

  // Forwards all that has been written so far, an unfinished line too.
  void Drain();

 private:
  void Write(size_t size);

  transport::Descriptor source_;
  int destination_ = -1;
  std::string held_;
};

}  // namespace osc::launcher
