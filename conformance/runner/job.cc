#include "conformance/runner/job.h"

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstdio>
#include <cstring>
#include <filesystem>
#include <utility>

#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "absl/time/clock.h"
#include "conformance/suite/text_file.h"
#include "conformance/testee/job_files.h"
#include "google/protobuf/io/coded_stream.h"
#include "transport/error.h"

namespace osc::conformance {
namespace {

constexpr absl::Duration kPollInterval = absl::Milliseconds(5);

volatile std::sig_atomic_t interrupted = 0;

[[noreturn]] void Execute(const std::vector<std::string>& command, const std::string& log) {
  setpgid(0, 0);
  prctl(PR_SET_PDEATHSIG, SIGTERM);
  dup2(open("/dev/null", O_RDONLY | O_CLOEXEC), STDIN_FILENO);
  dup2(open(log.c_str(), O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600), STDOUT_FILENO);
  dup2(STDOUT_FILENO, STDERR_FILENO);
  // The command alone chooses the transport.
  for (const char* name : {"OSC_TRANSPORT", "OSC_HOST", "OSCRUN_HOSTS"}) unsetenv(name);
  std::vector<char*> arguments;
  arguments.reserve(command.size() + 1);
  for (const std::string& word : command) arguments.push_back(const_cast<char*>(word.c_str()));
  arguments.push_back(nullptr);
  execvp(arguments[0], arguments.data());
  std::perror(arguments[0]);
  _exit(127);
}

}  // namespace

absl::StatusOr<std::unique_ptr<Job>> Job::Start(const std::vector<std::string>& command, int ranks,
                                                const std::string& directory) {
  for (int rank = 0; rank < ranks; ++rank)
    OSC_RETURN_IF_ERROR(WriteFile(ResultsPath(directory, rank), ""));
  const pid_t launcher = fork();
  if (launcher < 0) return SystemError("fork");
  if (launcher == 0) Execute(command, directory + "/output");
  return std::unique_ptr<Job>(new Job(launcher, ranks, directory));
}

Job::Job(pid_t launcher, int ranks, std::string directory)
    : launcher_(launcher), directory_(std::move(directory)) {
  for (int rank = 0; rank < ranks; ++rank) {
    streams_.emplace_back().file.open(ResultsPath(directory_, rank), std::ios::binary);
  }
}

Job::~Job() {
  // A launcher that is asked first removes its own files.
  if (!Reap()) kill(launcher_, SIGTERM);
  for (const absl::Time deadline = absl::Now() + absl::Seconds(3); !Reap();
       absl::SleepFor(kPollInterval)) {
    if (absl::Now() > deadline) kill(-launcher_, SIGKILL);
  }
  std::error_code ignored;
  std::filesystem::remove_all(directory_, ignored);
}

bool Job::Reap() {
  int status = 0;
  if (!status_ && waitpid(launcher_, &status, WNOHANG) == launcher_) status_ = status;
  return ended();
}

std::string Job::Ending() const {
  const int status = status_.value_or(0);
  return WIFSIGNALED(status) ? absl::StrCat("the launcher died: ", strsignal(WTERMSIG(status)))
                             : absl::StrCat("the job ended with status ", WEXITSTATUS(status));
}

std::optional<RankResult> Job::Read(size_t rank) {
  auto& [file, unread] = streams_[rank];
  while (true) {
    google::protobuf::io::CodedInputStream input(reinterpret_cast<const uint8_t*>(unread.data()),
                                                 static_cast<int>(unread.size()));
    uint32_t size = 0;
    const bool sized = input.ReadVarint32(&size);
    const auto start = static_cast<size_t>(input.CurrentPosition());
    if (sized && start + size <= unread.size()) {
      RankResult result;
      if (!result.ParseFromArray(unread.data() + start, static_cast<int>(size))) {
        result.mutable_stopped()->set_actual("a damaged result");
      }
      unread.erase(0, start + size);
      return result;
    }
    char buffer[16384];
    file.clear();
    if (file.read(buffer, sizeof buffer).gcount() == 0) return std::nullopt;
    unread.append(buffer, static_cast<size_t>(file.gcount()));
  }
}

Job::Round Job::Next(absl::Duration limit) {
  const absl::Time deadline = absl::Now() + limit;
  Round round;
  std::vector<size_t> missing;
  for (size_t rank = 0; rank < streams_.size(); ++rank) missing.push_back(rank);
  for (bool stopped = false;; absl::SleepFor(kPollInterval)) {
    // Before reading, so that what a rank wrote just before the end is not missed.
    const bool over = Reap();
    std::erase_if(missing, [&](size_t rank) {
      std::optional<RankResult> result = Read(rank);
      if (!result) return false;
      stopped = stopped || result->has_stopped();
      round.results.push_back(*std::move(result));
      return true;
    });
    if (missing.empty() || stopped) return round;
    if (!over && !Interrupted() && absl::Now() < deadline) continue;
    round.trouble = absl::StrCat(over ? "a crash: " + Ending() + ", with"
                                      : "a hang: after " + absl::FormatDuration(limit) + ",",
                                 " no result from rank ", absl::StrJoin(missing, ", "));
    return round;
  }
}

std::string Job::Finish(absl::Duration limit) {
  for (const absl::Time deadline = absl::Now() + limit; !Reap(); absl::SleepFor(kPollInterval)) {
    if (absl::Now() > deadline || Interrupted())
      return "a hang: the job did not end after its last case";
  }
  return status_ == 0 ? "" : Ending();
}

std::string Job::Output() const {
  constexpr size_t kKept = 4000;
  std::string output = ReadFile(directory_ + "/output").value_or("");
  if (output.size() > kKept)
    output = output.substr(0, kKept / 2) + "\n...\n" + output.substr(output.size() - kKept / 2);
  return absl::StrReplaceAll(
      absl::CHexEscape(output),
      {{"\\\\", "\\"}, {"\\n", "\n"}, {"\\t", "\t"}, {"\\'", "'"}, {"\\\"", "\""}});
}

void CatchInterrupts() {
  for (const int signal : {SIGINT, SIGTERM}) std::signal(signal, [](int) { interrupted = 1; });
}

bool Interrupted() { return interrupted != 0; }

}  // namespace osc::conformance
