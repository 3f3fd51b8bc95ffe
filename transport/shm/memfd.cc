#include "transport/shm/memfd.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <fstream>
#include <string>

#include "absl/strings/str_cat.h"
#include "transport/error.h"

namespace osc::transport::shm {
namespace {

// Ranks allocate at the same time, so the free memory is read again after each slice.
constexpr uint64_t kSlice = uint64_t{64} << 20;

std::string PathOf(const FileName& name) {
  return absl::StrCat("/proc/", name.pid, "/fd/", name.fd);
}

uint64_t NumberAfter(const std::string& path, const std::string& label, uint64_t otherwise) {
  std::ifstream file(path);
  std::string word;
  while (word != label && file >> word) {
  }
  uint64_t number = 0;
  return file >> number ? number : otherwise;
}

// Where each version of control groups keeps a group's limit and its unreclaimable memory.
struct GroupFiles {
  std::string marker;
  std::string root;
  const char* limit;
  const char* anonymous;
  const char* shared;
};

// The least that the host and each enclosing control group can still give.
uint64_t AvailableMemory() {
  const std::array<GroupFiles, 2> versions = {{
      {":memory:", "/sys/fs/cgroup/memory", "/memory.limit_in_bytes", "total_rss", "total_shmem"},
      {"0::", "/sys/fs/cgroup", "/memory.max", "anon", "shmem"},
  }};
  uint64_t available = NumberAfter("/proc/meminfo", "MemAvailable:", UINT64_MAX >> 10) << 10;
  std::ifstream groups("/proc/self/cgroup");
  for (std::string line; std::getline(groups, line);) {
    for (const GroupFiles& files : versions) {
      const size_t marker = line.find(files.marker);
      if (marker == std::string::npos) continue;
      for (std::string folder = files.root + line.substr(marker + files.marker.size());
           folder.size() >= files.root.size(); folder.resize(folder.rfind('/'))) {
        const uint64_t limit = NumberAfter(folder + files.limit, "", UINT64_MAX);
        const uint64_t used = NumberAfter(folder + "/memory.stat", files.anonymous, 0) +
                              NumberAfter(folder + "/memory.stat", files.shared, 0);
        available = std::min(available, limit - std::min(limit, used));
      }
    }
  }
  return available;
}

}  // namespace

absl::StatusOr<FileName> FileName::Of(const Descriptor& file) {
  struct stat facts{};
  if (fstat(file.get(), &facts) != 0) return SystemError("fstat");
  return FileName{getpid(), file.get(), facts.st_ino};
}

bool FileName::Exists() const {
  struct stat facts{};
  return stat(PathOf(*this).c_str(), &facts) == 0 && facts.st_ino == inode;
}

absl::StatusOr<Descriptor> FileName::Open() const {
  const auto gone = [&] {
    return Error(ErrorClass::kProcAborted, absl::StrCat("process ", pid, " has ended"));
  };
  // Looking first keeps this from opening some other process's file, which may have effects.
  if (!Exists()) return gone();
  Descriptor file(open(PathOf(*this).c_str(), O_RDWR | O_CLOEXEC | O_NONBLOCK | O_NOCTTY));
  if (!file) {
    const absl::Status failure = SystemError(PathOf(*this));
    return Exists() ? failure : gone();
  }
  OSC_ASSIGN_OR_RETURN(const FileName opened, Of(file));
  if (opened.inode != inode) return gone();
  return file;
}

absl::StatusOr<Descriptor> MakeFile(const char* label) {
  Descriptor file(memfd_create(label, MFD_CLOEXEC));
  if (!file) return SystemError("memfd_create");
  return file;
}

absl::Status Back(const Descriptor& file, uint64_t offset, uint64_t size) {
  const auto refuse = [&](const std::string& why) {
    Unback(file, offset, size);
    return Error(ErrorClass::kNoMem, absl::StrCat("cannot back ", size, " bytes: ", why));
  };
  // Past this limit the kernel would end the process with SIGXFSZ.
  if (rlimit limit{}; getrlimit(RLIMIT_FSIZE, &limit) == 0 && offset + size > limit.rlim_cur) {
    return refuse("the file size limit (ulimit -f) is too low");
  }
  for (uint64_t done = 0; done < size; done += kSlice) {
    if (size > kSlice / 16) {
      const uint64_t available = AvailableMemory();
      if (size - done + kSlice > available) {
        return refuse(absl::StrCat("only ", available + done, " are available"));
      }
    }
    // In small steps, since a signal undoes the whole call.
    const uint64_t end = std::min(size, done + kSlice);
    for (uint64_t at = done, step = kSlice / 64; at < end;) {
      const uint64_t length = std::min(step, end - at);
      if (fallocate(file.get(), 0, static_cast<off_t>(offset + at), static_cast<off_t>(length)) ==
          0) {
        at += length;
      } else if (errno != EINTR) {
        return refuse(std::string(SystemError("fallocate").message()));
      }
    }
  }
  return absl::OkStatus();
}

void Unback(const Descriptor& file, uint64_t offset, uint64_t size) {
  fallocate(file.get(), FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, static_cast<off_t>(offset),
            static_cast<off_t>(size));
}

absl::StatusOr<Mapping> Mapping::Of(const Descriptor& file, uint64_t offset, size_t size) {
  void* const data = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_SHARED, file.get(),
                          static_cast<off_t>(offset));
  if (data == MAP_FAILED) return SystemError(absl::StrCat("cannot map ", size, " bytes"));
  Mapping mapping;
  mapping.data_ = static_cast<std::byte*>(data);
  mapping.size_ = size;
  return mapping;
}

Mapping::~Mapping() {
  if (data_ != nullptr) munmap(data_, size_);
}

}  // namespace osc::transport::shm
