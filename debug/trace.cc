#include "debug/trace.h"

#include <fcntl.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <cinttypes>
#include <cstdio>
#include <filesystem>
#include <memory>
#include <string_view>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "debug/process.h"
#include "transport/error.h"

namespace osc::debug {
namespace {

using transport::Clock;

constexpr size_t kBufferSize = size_t{256} * 1024;
constexpr std::chrono::seconds kBufferTime(1);

// The bytes of the file that locks are taken on. Appending is not atomic on NFS, so writers take
// turns; and each process shares the other lock for as long as it traces.
enum LockedByte : off_t { kTurn, kInUse };

bool Lock(int file, LockedByte byte, short type, int command = F_SETLKW) {
  struct flock lock = {};
  lock.l_type = type;
  lock.l_start = byte;
  lock.l_len = 1;
  return TEMP_FAILURE_RETRY(fcntl(file, command, &lock)) == 0;
}

bool IsOnlyUser(int file) { return Lock(file, kInUse, F_WRLCK, F_SETLK); }

bool Append(int file, std::string_view text) {
  while (!text.empty()) {
    const ssize_t written = TEMP_FAILURE_RETRY(write(file, text.data(), text.size()));
    if (written < 0) return false;
    text.remove_prefix(static_cast<size_t>(written));
  }
  return true;
}

int ThreadId() {
  static thread_local const int id = gettid();
  return id;
}

// The length of the well-formed UTF-8 sequence that starts the text, or zero.
size_t SequenceLength(std::string_view text) {
  const auto byte = [&](size_t i) { return i < text.size() ? static_cast<uint8_t>(text[i]) : 0; };
  const int lead = byte(0);
  if (lead < 0x80) return 1;
  if (lead < 0xc2 || lead > 0xf4) return 0;
  const int lowest = lead == 0xe0 ? 0xa0 : lead == 0xf0 ? 0x90 : 0x80;
  const int highest = lead == 0xed ? 0x9f : lead == 0xf4 ? 0x8f : 0xbf;
  if (byte(1) < lowest || byte(1) > highest) return 0;
  const size_t length = lead < 0xe0 ? 2 : lead < 0xf0 ? 3 : 4;
  for (size_t i = 2; i < length; ++i) {
    if ((byte(i) & 0xc0) != 0x80) return 0;
  }
  return length;
}

}  // namespace

std::string JsonString(const std::string& text) {
  std::string quoted = "\"";
  for (std::string_view rest = text; !rest.empty();) {
    const size_t length = SequenceLength(rest);
    if (length == 0) {
      quoted += "\\ufffd";
    } else if (length == 1 && (rest[0] < ' ' || rest[0] == '"' || rest[0] == '\\')) {
      absl::StrAppendFormat(&quoted, "\\u%04x", rest[0]);
    } else {
      quoted += rest.substr(0, length);
    }
    rest.remove_prefix(std::max<size_t>(length, 1));
  }
  return quoted + '"';
}

Trace::Trace(transport::Descriptor file, std::string path, int rank)
    : file_(std::move(file)), path_(std::move(path)), rank_(rank) {}

absl::Status Trace::Open(const std::string& directory, int rank) {
  // If this fails, so does opening the file.
  std::error_code ignored;
  std::filesystem::create_directories(directory, ignored);
  const std::string path = directory + "/trace.json";
  transport::Descriptor file(open(path.c_str(), O_RDWR | O_CREAT | O_APPEND | O_CLOEXEC, 0666));
  if (!file) return SystemError("opening " + path);
  std::unique_ptr<Trace> trace(new Trace(std::move(file), path, rank));
  OSC_RETURN_IF_ERROR(trace->Attach());
  for (const auto& [name, argument] :
       {std::pair("process_name", absl::StrCat(R"("name":"rank )", rank, "\"")),
        std::pair("process_sort_index", absl::StrCat(R"("sort_index":)", rank))}) {
    trace->Add(absl::StrFormat(R"("ph":"M","name":"%s","args":{%s})", name, argument),
               Clock::now());
  }
  open_ = trace.release();
  return absl::OkStatus();
}

// The first event holds the time that all ranks count from.
absl::Status Trace::Attach() {
  static constexpr char kHeader[] =
      R"([{"ph":"M","pid":0,"name":"osc_start","args":{"unix_ns":"%)" PRId64 R"("}})";
  const auto unix_now = [] {
    return std::chrono::nanoseconds(std::chrono::system_clock::now().time_since_epoch()).count();
  };
  const int file = file_.get();
  if (!Lock(file, kTurn, F_WRLCK)) return SystemError("locking " + path_);
  if (IsOnlyUser(file) &&
      (ftruncate(file, 0) != 0 || !Append(file, absl::StrFormat(kHeader, unix_now())))) {
    return SystemError("writing " + path_);
  }
  std::array<char, 128> header = {};
  int64_t start = 0;
  if (!Lock(file, kInUse, F_RDLCK) || pread(file, header.data(), header.size() - 1, 0) < 0 ||
      !Lock(file, kTurn, F_UNLCK)) {
    return SystemError("reading " + path_);
  }
  if (std::sscanf(header.data(), kHeader, &start) != 1) {
    return Error(ErrorClass::kOther, path_ + " is in use, and is not a trace");
  }
  written_ = Clock::now();
  zero_ = written_ - std::chrono::nanoseconds(unix_now() - start);
  return absl::OkStatus();
}

double Trace::Microseconds(TimePoint time) const {
  return std::chrono::duration<double, std::micro>(time - zero_).count();
}

void Trace::Slice(const char* category, const char* name, TimePoint begin, TimePoint end,
                  const std::string& arguments) {
  Add(absl::StrFormat(R"("ph":"X","cat":"%s","name":"%s","ts":%.3f,"dur":%.3f,"args":{%s})",
                      category, name, Microseconds(begin), Microseconds(end) - Microseconds(begin),
                      arguments),
      end);
}

void Trace::Epoch(bool begins, const std::string& name, uint64_t id, TimePoint time,
                  const std::string& arguments) {
  Add(absl::StrFormat(
          R"("ph":"%c","cat":"epoch","name":"%s","id2":{"local":"%#x"},"ts":%.3f,"args":{%s})",
          begins ? 'b' : 'e', name, id, Microseconds(time), arguments),
      time);
}

void Trace::Add(const std::string& event, TimePoint time) {
  const std::lock_guard lock(mutex_);
  // Viewers take process 0 for the kernel's idle task.
  absl::StrAppend(&buffer_, ",\n{\"pid\":", rank_ + 1, ",\"tid\":", ThreadId(), ",", event, "}");
  if (buffer_.size() >= kBufferSize || time - written_ >= kBufferTime) Write();
}

void Trace::Write() {
  if (buffer_.empty()) return;
  if (Get() == this && !(Lock(file_.get(), kTurn, F_WRLCK) && Append(file_.get(), buffer_))) {
    Print(absl::StrCat("rank ", rank_, " stops tracing: ", SystemError(path_).message()));
    open_ = nullptr;
  }
  Lock(file_.get(), kTurn, F_UNLCK);
  buffer_.clear();
  written_ = Clock::now();
}

void Trace::Flush() {
  const std::lock_guard lock(mutex_);
  Write();
}

void Trace::Close() {
  const std::lock_guard lock(mutex_);
  Write();
  const int file = file_.get();
  if (open_.exchange(nullptr) == nullptr || !Lock(file, kTurn, F_WRLCK)) return;
  if (IsOnlyUser(file)) Append(file, "\n]\n");
  Lock(file, kInUse, F_UNLCK);
  Lock(file, kTurn, F_UNLCK);
}

}  // namespace osc::debug
