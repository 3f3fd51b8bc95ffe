// The one place where a window's calls meet the tools.
//
//   return tools.Run({.verb = Verb::kFence, .name = "Fence"}, [&] { return Fence(); });
//
// Hang diagnosis is always on, and needs only to know the call that waits. The checker, the trace
// and the statistics observe every call: the window then keeps its inline paths shut, so those
// paths hold no trace of them.
#pragma once

#include <cstddef>
#include <memory>
#include <string>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "debug/call.h"
#include "debug/channel.h"
#include "debug/hang.h"
#include "debug/label.h"
#include "sync/notifications.h"
#include "sync/synchronizer.h"
#include "transport/port.h"

namespace osc::debug {

class WindowTools {
 public:
  using Body = absl::FunctionRef<absl::Status()>;

  // What the tools need of each control block.
  static size_t ControlSize();

  // Their part lies `offset` bytes into the block.
  WindowTools(transport::Port& port, sync::Synchronizer& synchronizer,
              const sync::Notifications& notifications, size_t offset);
  ~WindowTools();

  // Once the port knows its members.
  void Prepare();
  bool observing() const { return observers_ != nullptr; }

  // These take the engine's lock when they need it. The call's target must be in range, kEveryRank
  // or kProcNull.
  template <typename Function>
  absl::Status Run(const Call& call, Function body) {
    const Scope scope(call, this);
    if (observing()) [[unlikely]]
      return Observe(call, body);
    return body();
  }
  template <typename Function>
  absl::Status Run(Operation& operation, Function body) {
    const Call call = {
        .verb = Verb::kOperation, .name = operation.name, .target = operation.target};
    const Scope scope(call, this);
    if (observing()) [[unlikely]]
      return Observe(operation, body);
    return body();
  }
  // The origin buffer of an operation just issued was the library's own copy of a value.
  void NoteCopy(int target, const void* origin) {
    if (observing()) [[unlikely]]
      ForgetOrigin(target, origin);
  }
  // Waits until all targets have checked what this rank has done.
  void Settle();

  Label& label() { return label_; }
  // Such as "rank 3, window 'grid'".
  std::string DescribeRank() const;
  HangInquiry& hang() { return hang_; }

 private:
  struct Observers;

  absl::Status Observe(const Call& call, Body body);
  absl::Status Observe(Operation& operation, Body body);
  void ForgetOrigin(int target, const void* origin);

  Label label_;
  Channel channel_;
  HangInquiry hang_;
  std::unique_ptr<Observers> observers_;
};

}  // namespace osc::debug
