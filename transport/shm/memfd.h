// Anonymous shared files and their mappings. A peer opens one through /proc, so nothing has a name
// that could outlive the job.
#pragma once

#include <sys/types.h>

#include <cstddef>
#include <cstdint>
#include <utility>

#include "absl/status/statusor.h"
#include "transport/descriptor.h"

namespace osc::transport::shm {

// Names an open file of some process. Process ids repeat; the inode tells the right file.
struct FileName {
  static absl::StatusOr<FileName> Of(const Descriptor& file);
  // Read-write and non-blocking. Fails with kProcAborted if the owner no longer has it open.
  absl::StatusOr<Descriptor> Open() const;
  bool Exists() const;

  pid_t pid;
  int fd;
  uint64_t inode;
};

absl::StatusOr<Descriptor> MakeFile(const char* label);

// Gives the range real pages, on the calling thread's NUMA node, or refuses: a sparse file would
// answer a later store with SIGBUS or the out-of-memory killer.
absl::Status Back(const Descriptor& file, uint64_t offset, uint64_t size);
void Unback(const Descriptor& file, uint64_t offset, uint64_t size);

class Mapping {
 public:
  static absl::StatusOr<Mapping> Of(const Descriptor& file, uint64_t offset, size_t size);

  Mapping() = default;
  Mapping(Mapping&& other) noexcept
      : data_(std::exchange(other.data_, nullptr)), size_(other.size_) {}
  Mapping& operator=(Mapping other) noexcept {
    std::swap(data_, other.data_);
    std::swap(size_, other.size_);
    return *this;
  }
  ~Mapping();

  std::byte* data() const { return data_; }
  size_t size() const { return size_; }

 private:
  std::byte* data_ = nullptr;
  size_t size_ = 0;
};

}  // namespace osc::transport::shm
