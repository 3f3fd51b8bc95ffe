// How far each thread's operations reach on each route, so that a thread can flush only its own.
//
//   marks.Note(target);                              // after each operation
//   OSC_RETURN_IF_ERROR(marks.Flush(std::nullopt));  // this thread's, on all targets
//
// No marks are kept until the first Flush, which therefore covers all that came before it. Used
// under the engine's lock.
#pragma once

#include <optional>
#include <thread>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "absl/status/status.h"
#include "transport/port.h"

namespace osc::sync {

class ThreadMarks {
 public:
  explicit ThreadMarks(transport::Port& port) : port_(port) {}

  void Note(int rank) {
    if (kept_) [[unlikely]]
      Note(std::this_thread::get_id(), rank);
  }
  absl::Status Flush(std::optional<int> rank);

 private:
  void Note(std::thread::id thread, int rank);

  transport::Port& port_;
  bool kept_ = false;
  // By thread and rank. The id of no thread stands for all.
  absl::flat_hash_map<std::pair<std::thread::id, int>, transport::Ticket> marks_;
};

}  // namespace osc::sync
