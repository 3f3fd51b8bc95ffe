#include <unistd.h>

#include <array>
#include <cstdint>
#include <string>

#include "debug/test/programs.h"
#include "osc/untyped_window.h"

namespace osc::debug {

void RunHang(const World& world, const std::string& name, const std::string& gates) {
  const int rank = world.rank();
  const auto pass = [&](int gate) {
    while (access((gates + "/" + std::to_string(gate)).c_str(), F_OK) != 0) usleep(2000);
  };
  UntypedWindow window = Must(UntypedWindow::Allocate(world, 64, 8, {{"osc_name", "grid"}}));
  const int64_t one = 1;
  *static_cast<int64_t*>(window.local().base) = 0;
  const bool readers = name == "readers";
  const bool holds =
      (name == "lock" || name == "lock-all" || readers) && (rank == 1 || (readers && rank == 2));
  if (holds) {
    Must(window.Lock(readers ? LockType::kShared : LockType::kExclusive, 0));
    Must(window.Flush(0));
  }
  Must(world.Barrier());

  if (holds) {
    pass(1);
    Must(window.Unlock(0));
  } else if ((name == "lock" || readers) && rank == 3) {
    Must(window.Lock(LockType::kExclusive, 0));
    Must(window.Unlock(0));
  } else if (name == "lock-all" && rank == 3) {
    Must(window.LockAll());
    Must(window.PutBytes(&one, sizeof one, 0, 0));
    Must(window.UnlockAll());
  } else if (name == "fence") {
    // Rank 2 is certainly there when rank 0 asks.
    if (rank != 2) pass(rank == 0 ? 1 : 2);
    Must(window.Fence());
  } else if (name == "pscw" && rank == 0) {
    Must(window.Start(std::array{1, 3}));
    pass(2);
    Must(window.Complete());
  } else if (name == "pscw" && rank % 2 == 1) {
    pass(1);
    Must(window.Post(std::array{0}));
    Must(window.Wait());
  } else if (name == "notify" && rank == 0) {
    Must(window.WaitCounter(7, 2));
    Must(window.WaitUntil(
        0, 8, [](const void* value) { return *static_cast<const int64_t*>(value) != 0; }));
  } else if (name == "notify" && rank == 1) {
    Must(window.LockAll());
    pass(1);
    Must(window.Notify(0, 7));
    Must(window.Notify(0, 7));
    pass(2);
    Must(window.PutBytes(&one, sizeof one, 0, 0));
    Must(window.UnlockAll());
  } else if (name == "barrier") {
    if (rank == 1) pass(1);
    Must(world.AllGather(rank).status());
  }
  Must(window.Free());
}

}  // namespace osc::debug
