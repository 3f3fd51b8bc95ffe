#include "debug/check/clock.h"

#include <mutex>

#include "debug/process.h"
#include "transport/error.h"

namespace osc::debug {
namespace {

struct ProcessClock {
  std::mutex mutex;
  Times times = Times(HandCount());
  uint64_t notifications = 0;
  // Null once it is out of date.
  std::shared_ptr<const Times> snapshot;
};

ProcessClock& Mine() {
  static auto& clock = *new ProcessClock;
  return clock;
}

uint64_t OwnHand() { return 2 * static_cast<uint64_t>(JobRank()); }

void Advance(ProcessClock& clock, uint64_t hand, uint64_t time) {
  if (hand >= clock.times.size() || clock.times[hand] >= time) return;
  clock.times[hand] = time;
  clock.snapshot = nullptr;
}

}  // namespace

size_t HandCount() { return 2 * static_cast<size_t>(JobSize()); }

std::shared_ptr<const Times> Now() {
  ProcessClock& clock = Mine();
  const std::lock_guard lock(clock.mutex);
  if (clock.snapshot == nullptr) clock.snapshot = std::make_shared<const Times>(clock.times);
  return clock.snapshot;
}

Stamp Tick() {
  ProcessClock& clock = Mine();
  const std::lock_guard lock(clock.mutex);
  Advance(clock, OwnHand(), clock.times[OwnHand()] + 1);
  return {OwnHand(), clock.times[OwnHand()]};
}

Stamp NextTick() { return {OwnHand(), (*Now())[OwnHand()] + 1}; }

Stamp TickNotification() {
  const std::lock_guard lock(Mine().mutex);
  return {OwnHand() + 1, ++Mine().notifications};
}

void Merge(std::span<const uint64_t> times) {
  ProcessClock& clock = Mine();
  const std::lock_guard lock(clock.mutex);
  for (size_t hand = 0; hand < times.size(); ++hand) Advance(clock, hand, times[hand]);
}

void Merge(const Stamp& stamp) {
  const std::lock_guard lock(Mine().mutex);
  Advance(Mine(), stamp.hand, stamp.time);
}

void AddTimes(transport::Writer& writer, const Times& times) {
  for (const uint64_t time : times) writer.Add(time);
}

Times TakeTimes(transport::Reader& reader) {
  Times times(HandCount());
  for (uint64_t& time : times) time = reader.Take<uint64_t>();
  return times;
}

std::string ExportClock() {
  transport::Writer writer;
  if (options().check) AddTimes(writer, *Now());
  return writer.bytes();
}

absl::Status ImportClock(const std::string& bytes) {
  if (!options().check) return absl::OkStatus();
  if (bytes.size() != HandCount() * sizeof(uint64_t)) {
    return Error(ErrorClass::kArg, "the token is not one that a rank of this job exported");
  }
  transport::Reader reader(bytes);
  Merge(TakeTimes(reader));
  return absl::OkStatus();
}

}  // namespace osc::debug
