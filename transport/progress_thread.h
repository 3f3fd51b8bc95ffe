// Serves peers while the application computes. It stands aside while an application thread polls,
// lingers briefly after work, and otherwise sleeps on the transports' descriptors.
#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <optional>
#include <thread>

#include "absl/status/statusor.h"

namespace osc::transport {

class Engine;

class ProgressThread {
 public:
  struct Options {
    bool enabled = true;
    std::optional<int> cpu = std::nullopt;
  };
  // From OSC_PROGRESS.
  static absl::StatusOr<Options> Configuration();

  // Null if it is switched off.
  static absl::StatusOr<std::unique_ptr<ProgressThread>> Start(Engine& engine);

  explicit ProgressThread(Engine& engine) : engine_(engine) {}
  // The caller must not hold the engine's lock.
  ~ProgressThread();

 private:
  void Run();
  bool ApplicationPolled();
  void StandAside();
  void Linger();

  Engine& engine_;
  std::atomic<bool> stop_ = false;
  uint64_t rounds_seen_ = 0;
  // Lingers in a row that caught nothing.
  unsigned misses_ = 0;
  std::thread thread_;
};

}  // namespace osc::transport
