#include "transport/bootstrap/bootstrap.h"

#include <fcntl.h>

#include <array>
#include <cstdlib>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "transport/bootstrap/launcher.h"
#include "transport/bootstrap/oscrun_protocol.h"
#include "transport/error.h"

namespace osc {
namespace {

namespace protocol = oscrun_protocol;

std::string Variable(const char* name) {
  const char* value = std::getenv(name);
  return value == nullptr ? "" : value;
}

absl::Status OscrunIsGone() {
  return Error(ErrorClass::kProcAborted, "the connection to oscrun has closed");
}

absl::StatusOr<std::string> ReadFrame(int fd, std::string& stream) {
  while (true) {
    if (auto frame = protocol::TakeFrame(stream)) return *std::move(frame);
    if (!protocol::ReadSome(fd, stream)) return OscrunIsGone();
  }
}

absl::StatusOr<std::vector<std::string>> GatherThroughOscrun(int fd, int size,
                                                             const std::string& mine) {
  if (!protocol::WriteAll(fd, protocol::Frame(mine))) return OscrunIsGone();
  std::string stream;
  OSC_ASSIGN_OR_RETURN(const std::string failure, ReadFrame(fd, stream));
  if (!failure.empty()) return Error(ErrorClass::kProcAborted, failure);
  std::vector<std::string> all(static_cast<size_t>(size));
  for (std::string& each : all) {
    OSC_ASSIGN_OR_RETURN(each, ReadFrame(fd, stream));
  }
  return all;
}

absl::StatusOr<Bootstrap> JoinOscrun() {
  Bootstrap bootstrap;
  if (!absl::SimpleAtoi(Variable(protocol::kRankVariable), &bootstrap.rank) ||
      !absl::SimpleAtoi(Variable(protocol::kSizeVariable), &bootstrap.size) || bootstrap.rank < 0 ||
      bootstrap.rank >= bootstrap.size) {
    return Error(ErrorClass::kArg, "OSCRUN_RANK and OSCRUN_SIZE do not give a rank of a job");
  }
  const std::string socket = Variable(protocol::kSocketVariable);
  int fd = -1;
  if (!absl::SimpleAtoi(socket.substr(0, socket.find(':')), &fd) ||
      protocol::SocketName(fd) != socket) {
    return Error(ErrorClass::kOther,
                 "this process has oscrun's variables but not its socket; keep inherited "
                 "descriptors open, or unset OSCRUN_SOCKET to run alone");
  }
  fcntl(fd, F_SETFD, FD_CLOEXEC);
  bootstrap.all_gather = [fd, size = bootstrap.size](const std::string& mine) {
    return GatherThroughOscrun(fd, size, mine);
  };
  return bootstrap;
}

// oscrun comes first, since it may itself run inside another launcher's allocation.
std::vector<Launcher>& Launchers() {
  static auto& launchers = *new std::vector<Launcher>{{protocol::kSocketVariable, &JoinOscrun}};
  return launchers;
}

struct ForeignLauncher {
  const char* variable;
  bool holds_size;
  const char* name;
  const char* advice;
};

constexpr char kUseOwnGather[] =
    "use oscrun or a PMIx launcher, or pass World::Join an all-gather of your own";

constexpr auto kForeignLaunchers = std::to_array<ForeignLauncher>({
    {"PMIX_RANK", false, "a PMIx launcher", "link @osc//transport/bootstrap:pmix"},
    {"SLURM_STEP_NUM_TASKS", true, "srun without PMIx", "use srun --mpi=pmix"},
    {"PMI_SIZE", true, "a PMI launcher such as Hydra", kUseOwnGather},
    {"PMI_PORT", false, "a PMI launcher such as Hydra", kUseOwnGather},
    {"OMPI_COMM_WORLD_SIZE", true, "an mpirun without PMIx", kUseOwnGather},
});

}  // namespace

bool RegisterLauncher(Launcher launcher) {
  Launchers().push_back(launcher);
  return true;
}

absl::StatusOr<Bootstrap> LauncherBootstrap() {
  for (const Launcher& launcher : Launchers()) {
    if (!Variable(launcher.variable).empty()) return launcher.join();
  }
  for (const ForeignLauncher& launcher : kForeignLaunchers) {
    const std::string value = Variable(launcher.variable);
    if (value.empty() || (launcher.holds_size && value == "1")) continue;
    return Error(ErrorClass::kOther,
                 absl::StrCat("started by ", launcher.name, " (", launcher.variable,
                              " is set), which this program cannot join; ", launcher.advice));
  }
  return Bootstrap{.all_gather = [](const std::string& mine) { return std::vector{mine}; }};
}

}  // namespace osc
