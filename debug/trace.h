// The timeline of OSC_TRACE: one file in Chrome's JSON trace format, which all ranks append to.
//
//   if (Trace* trace = Trace::Get()) trace->Slice("call", "Fence", began, Clock::now(), "");
//
// A rank holds at most one buffer of events. The format needs no closing bracket, so the file of a
// job that was killed opens too. Any thread may call the methods.
#pragma once

#include <atomic>
#include <cstdint>
#include <mutex>
#include <string>

#include "absl/status/status.h"
#include "transport/cpu.h"
#include "transport/descriptor.h"

namespace osc::debug {

// The text as a JSON string, quotes included. Bytes that are not UTF-8 become U+FFFD.
std::string JsonString(const std::string& text);

class Trace {
 public:
  using TimePoint = transport::Clock::time_point;

  // Starts the file afresh unless another process has it open.
  static absl::Status Open(const std::string& directory, int rank);
  // Null unless it is open.
  static Trace* Get() { return open_.load(std::memory_order_acquire); }

  // Names are the library's own. `arguments` are the members of a JSON object.
  void Slice(const char* category, const char* name, TimePoint begin, TimePoint end,
             const std::string& arguments);
  // The two ends of an epoch have the same name and id, and may be on different threads.
  void Epoch(bool begins, const std::string& name, uint64_t id, TimePoint time,
             const std::string& arguments);
  void Flush();
  // The last process to close the file ends its array.
  void Close();

 private:
  Trace(transport::Descriptor file, std::string path, int rank);

  absl::Status Attach();
  double Microseconds(TimePoint time) const;
  void Add(const std::string& event, TimePoint time);
  void Write();

  static inline std::atomic<Trace*> open_ = nullptr;

  const transport::Descriptor file_;
  const std::string path_;
  const int rank_;
  // When the job's first process opened the file.
  TimePoint zero_;
  std::mutex mutex_;
  std::string buffer_;
  TimePoint written_;
};

}  // namespace osc::debug
