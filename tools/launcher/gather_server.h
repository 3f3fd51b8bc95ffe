// oscrun's end of the ranks' all-gather. It never blocks, so a stopped rank cannot stall oscrun.
#pragma once

#include <poll.h>

#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "transport/descriptor.h"

namespace osc::launcher {

class GatherServer {
 public:
  explicit GatherServer(size_t ranks) : members_(ranks) {}

  // Returns the rank's end of its socket.
  absl::StatusOr<transport::Descriptor> Connect(size_t rank);

  // Call Serve when this is ready.
  pollfd Interest(size_t rank) const;
  void Serve(size_t rank);

  // Fails every all-gather that the rank has not entered. `fate` is a sentence that names it.
  void Depart(size_t rank, const std::string& fate);

 private:
  struct Member {
    transport::Descriptor socket;
    std::string received;
    std::optional<std::string> contribution;
    std::shared_ptr<const std::string> reply;
    std::string_view unsent;
    std::string fate;
  };

  void ReplyIfDecided();

  std::vector<Member> members_;
};

}  // namespace osc::launcher
