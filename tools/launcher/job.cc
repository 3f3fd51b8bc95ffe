#include "tools/launcher/job.h"

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/wait.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <cstring>
#include <fstream>

#include "absl/strings/str_cat.h"
#include "tools/launcher/binding.h"
#include "tools/launcher/gather_server.h"
#include "tools/launcher/line_forwarder.h"
#include "transport/bootstrap/oscrun_protocol.h"
#include "transport/error.h"

namespace osc::launcher {
namespace {

using transport::Descriptor;

// How long ranks have, once another has failed, between SIGTERM and SIGKILL.
constexpr unsigned kGraceSeconds = 2;
constexpr int kCannotRun = 127;
constexpr int kKilledBySignal = 128;
constexpr std::array kForwardedSignals = {SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2};

std::string Fate(size_t rank, int wait_status) {
  if (WIFEXITED(wait_status)) {
    return absl::StrCat("rank ", rank, " exited with status ", WEXITSTATUS(wait_status));
  }
  const int signal = WTERMSIG(wait_status);
  return absl::StrCat("rank ", rank, " was killed by signal ", signal, " (", strsignal(signal),
                      ")");
}

// Ends all descendants. This process adopts, as their subreaper, those whose parent has gone.
void KillDescendants() {
  const std::string path = absl::StrCat("/proc/self/task/", getpid(), "/children");
  for (pid_t child = 0; std::ifstream(path) >> child && kill(child, SIGKILL) == 0;) {
    waitpid(child, nullptr, 0);
  }
}

// The terminal's keys signal the whole process group, so the ranks have had theirs.
bool IsFromKeyboard(int signal, int code) {
  return code == SI_KERNEL && (signal == SIGINT || signal == SIGQUIT);
}

// oscrun is two processes, so that if either is killed the other ends the job. This is the one that
// the user started: it passes signals to its child, which runs the job, and returns its status.
int WatchOver(pid_t runner, const sigset_t& caught) {
  while (true) {
    siginfo_t info{};
    const int signal = sigwaitinfo(&caught, &info);
    if (int status = 0; waitpid(runner, &status, WNOHANG) == runner) {
      if (WIFEXITED(status)) return WEXITSTATUS(status);
      KillDescendants();
      return kKilledBySignal + WTERMSIG(status);
    }
    if (std::ranges::contains(kForwardedSignals, signal) && !IsFromKeyboard(signal, info.si_code)) {
      kill(runner, signal);
    }
  }
}

class Job {
 public:
  Job(const Options& options, Binding binding)
      : options_(options),
        binding_(std::move(binding)),
        ranks_(static_cast<size_t>(options.ranks)),
        gather_(ranks_.size()) {}

  absl::StatusOr<int> Run() {
    const sigset_t caught = BlockSignals();
    prctl(PR_SET_CHILD_SUBREAPER, 1);
    watcher_ = getpid();
    const pid_t runner = fork();
    if (runner < 0) return SystemError("fork");
    if (runner > 0) return WatchOver(runner, caught);
    prctl(PR_SET_CHILD_SUBREAPER, 1);
    prctl(PR_SET_PDEATHSIG, SIGCHLD);
    signals_ = Descriptor(signalfd(-1, &caught, SFD_CLOEXEC | SFD_NONBLOCK));
    if (!signals_) return SystemError("signalfd");
    for (size_t rank = 0; rank < ranks_.size(); ++rank) {
      OSC_RETURN_IF_ERROR(WithContext(absl::StrCat("cannot start rank ", rank), Start(rank)));
    }
    while (std::ranges::any_of(ranks_, [](const Rank& rank) { return rank.pid != 0; })) {
      if (getppid() != watcher_) {
        KillDescendants();
        return kKilledBySignal + SIGKILL;
      }
      OSC_RETURN_IF_ERROR(ServeEvents());
    }
    if (exit_status_ != 0) KillDescendants();
    for (Rank& rank : ranks_) rank.DrainOutput();
    return exit_status_;
  }

 private:
  struct Rank {
    void DrainOutput() {
      out.Drain();
      err.Drain();
    }

    pid_t pid = 0;
    LineForwarder out;
    LineForwarder err;
  };

  sigset_t BlockSignals() {
    sigset_t caught;
    sigemptyset(&caught);
    for (const int signal : kForwardedSignals) sigaddset(&caught, signal);
    for (const int signal : {SIGCHLD, SIGALRM, SIGPIPE}) sigaddset(&caught, signal);
    // Children of a process that ignores SIGCHLD leave no status.
    std::signal(SIGCHLD, SIG_DFL);
    sigprocmask(SIG_BLOCK, &caught, &original_mask_);
    return caught;
  }

  absl::Status Start(size_t rank) {
    OSC_ASSIGN_OR_RETURN(const Descriptor socket, gather_.Connect(rank));
    OSC_ASSIGN_OR_RETURN(const Descriptor out, ranks_[rank].out.Open(STDOUT_FILENO));
    OSC_ASSIGN_OR_RETURN(const Descriptor err, ranks_[rank].err.Open(STDERR_FILENO));
    const pid_t launcher = getpid();
    const pid_t pid = fork();
    if (pid < 0) return SystemError("fork");
    if (pid == 0) {
      prctl(PR_SET_PDEATHSIG, SIGKILL);
      if (getppid() != launcher) _exit(kCannotRun);
      dup2(out.get(), STDOUT_FILENO);
      dup2(err.get(), STDERR_FILENO);
      Report(std::string(Become(rank, socket.get()).message()));
      _exit(kCannotRun);
    }
    ranks_[rank].pid = pid;
    return absl::OkStatus();
  }

  // Runs in the child, and returns only on failure.
  absl::Status Become(size_t rank, int socket) const {
    OSC_RETURN_IF_ERROR(binding_.Apply(static_cast<int>(rank)));
    if (rank != 0) dup2(open("/dev/null", O_RDONLY | O_CLOEXEC), STDIN_FILENO);
    fcntl(socket, F_SETFD, 0);
    const auto set = [](const char* name, const std::string& value) {
      setenv(name, value.c_str(), /*overwrite=*/1);
    };
    set(oscrun_protocol::kRankVariable, absl::StrCat(rank));
    set(oscrun_protocol::kSizeVariable, absl::StrCat(ranks_.size()));
    set(oscrun_protocol::kSocketVariable, oscrun_protocol::SocketName(socket));
    if (const auto hosts = static_cast<size_t>(options_.hosts); hosts != 0) {
      set("OSC_HOST", absl::StrCat("host", rank * hosts / ranks_.size()));
    }
    std::vector<char*> argv;
    for (const std::string& word : options_.command)
      argv.push_back(const_cast<char*>(word.c_str()));
    argv.push_back(nullptr);
    sigprocmask(SIG_SETMASK, &original_mask_, nullptr);
    execvp(argv[0], argv.data());
    return SystemError("cannot run " + options_.command[0]);
  }

  absl::Status ServeEvents() {
    std::vector<pollfd> events;
    for (size_t rank = 0; rank < ranks_.size(); ++rank) {
      events.push_back(gather_.Interest(rank));
      events.push_back({ranks_[rank].out.descriptor(), POLLIN, 0});
      events.push_back({ranks_[rank].err.descriptor(), POLLIN, 0});
    }
    events.push_back({signals_.get(), POLLIN, 0});
    if (poll(events.data(), events.size(), -1) < 0 && errno != EINTR) return SystemError("poll");

    auto next_is_ready = [next = events.begin()]() mutable { return (next++)->revents != 0; };
    for (size_t rank = 0; rank < ranks_.size(); ++rank) {
      if (next_is_ready()) gather_.Serve(rank);
      if (next_is_ready()) ranks_[rank].out.Forward();
      if (next_is_ready()) ranks_[rank].err.Forward();
    }
    for (signalfd_siginfo info{}; read(signals_.get(), &info, sizeof info) > 0;) Handle(info);
    return absl::OkStatus();
  }

  void Handle(const signalfd_siginfo& info) {
    const int signal = static_cast<int>(info.ssi_signo);
    if (signal == SIGCHLD) {
      Reap();
    } else if (signal == SIGALRM) {
      SignalRanks(SIGKILL);
    } else if (signal != SIGPIPE && !IsFromKeyboard(signal, info.ssi_code)) {
      SignalRanks(signal);
    }
  }

  void Reap() {
    int wait_status = 0;
    for (pid_t pid = 0; (pid = waitpid(-1, &wait_status, WNOHANG)) > 0;) {
      const auto found = std::ranges::find(ranks_, pid, &Rank::pid);
      if (found != ranks_.end()) Finish(static_cast<size_t>(found - ranks_.begin()), wait_status);
    }
  }

  void Finish(size_t rank, int wait_status) {
    ranks_[rank].pid = 0;
    ranks_[rank].DrainOutput();
    const std::string fate = Fate(rank, wait_status);
    gather_.Depart(rank, fate);
    const int signal = WIFSIGNALED(wait_status) ? WTERMSIG(wait_status) : 0;
    if (wait_status == 0 || (ending_ && (signal == SIGTERM || signal == SIGKILL))) return;
    Report(fate);
    if (exit_status_ != 0) return;
    exit_status_ = signal != 0 ? kKilledBySignal + signal : WEXITSTATUS(wait_status);
    if (options_.keep_going) return;
    ending_ = true;
    SignalRanks(SIGTERM);
    alarm(kGraceSeconds);
  }

  void SignalRanks(int signal) const {
    for (const Rank& rank : ranks_) {
      if (rank.pid != 0) kill(rank.pid, signal);
    }
  }

  const Options& options_;
  const Binding binding_;
  std::vector<Rank> ranks_;
  GatherServer gather_;
  sigset_t original_mask_{};
  pid_t watcher_ = 0;
  Descriptor signals_;
  int exit_status_ = 0;
  bool ending_ = false;
};

}  // namespace

absl::StatusOr<int> RunJob(const Options& options) {
  // A closed standard stream's number must not go to one of the job's descriptors.
  for (const int fd : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) {
    if (fcntl(fd, F_GETFD) < 0) open("/dev/null", O_RDWR);
  }
  OSC_ASSIGN_OR_RETURN(Binding binding, options.bind ? Binding::Plan(options.ranks) : Binding());
  return Job(options, std::move(binding)).Run();
}

void Report(const std::string& message) {
  oscrun_protocol::WriteAll(STDERR_FILENO, absl::StrCat("oscrun: ", message, "\n"));
}

}  // namespace osc::launcher
