#include "debug/process.h"

#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <mutex>
#include <set>
#include <vector>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "debug/call.h"
#include "debug/check/findings.h"
#include "debug/hang.h"
#include "debug/statistics.h"
#include "debug/trace.h"
#include "transport/error.h"
#include "transport/settings.h"
#include "transport/wire.h"

namespace osc::debug {
namespace {

using transport::Clock;

// What a process tells the others of each world that it joins.
struct Card {
  // The id of the job's first process, or zero after StartInJob.
  uint64_t job = 0;
  int rank = -1;
  int size = 0;
  uint16_t check = 0;
  // Until its first world has met, `job` is its own id.
  uint16_t knows_job = 0;
};

struct Process {
  std::mutex mutex;
  bool started = false;
  pid_t pid = 0;
  Options options;
  Card card;
  // By PeerIndex.
  std::vector<int> job_ranks;
};

Process& Self() {
  static auto& process = *new Process;
  return process;
}

absl::StatusOr<bool> ReadSwitch(const std::string& name) {
  const std::string value = transport::SettingValue(name);
  if (value != "0" && value != "1") return transport::BadSetting(name, "0 or 1");
  return value == "1";
}

absl::StatusOr<Options> ReadOptions() {
  Options read;
  OSC_ASSIGN_OR_RETURN(read.check, ReadSwitch("OSC_CHECK"));
  OSC_ASSIGN_OR_RETURN(read.stats, ReadSwitch("OSC_STATS"));
  if (!absl::SimpleAtod(transport::SettingValue("OSC_HANG_SECONDS"), &read.hang_seconds) ||
      !(read.hang_seconds >= 0)) {
    return transport::BadSetting("OSC_HANG_SECONDS", "a number of seconds, or 0 for never");
  }
  read.trace_directory = transport::SettingValue("OSC_TRACE");
  return read;
}

void OnLastingWait() {
  if (Trace* const trace = Trace::Get()) trace->Flush();
  if (options().hang_seconds > 0) WatchForHang();
}

void OnEndedWait(Clock::time_point began) {
  const Clock::time_point now = Clock::now();
  if (Trace* const trace = Trace::Get()) trace->Slice("wait", "waiting", began, now, "");
  const Scope* const scope = Scope::current();
  if (options().stats) CountWait(scope != nullptr ? scope->call.name : "other calls", now - began);
}

void AtExit(int status, void* /*argument*/) {
  // A forked child has only copies.
  if (getpid() != Self().pid) return;
  if (options().stats) PrintStatistics();
  if (Trace* const trace = Trace::Get()) trace->Close();
  // glibc lets a handler call exit, and then runs the remaining ones.
  if (SummarizeFindings() && status == 0) std::exit(kFindingsStatus);
}

absl::StatusOr<Card> Start(const Card& card) {
  Process& self = Self();
  const std::lock_guard lock(self.mutex);
  if (self.started) return self.card;
  OSC_ASSIGN_OR_RETURN(const Options read, ReadOptions());
  self.card = card;
  if (!read.trace_directory.empty()) {
    OSC_RETURN_IF_ERROR(
        WithContext("OSC_TRACE", Trace::Open(read.trace_directory, self.card.rank)));
  }
  self.card.check = read.check;
  self.options = read;
  self.started = true;
  self.pid = getpid();
  transport::wait_hooks.lasting = OnLastingWait;
  const bool timed = read.stats || Trace::Get() != nullptr;
  if (timed) transport::wait_hooks.ended = OnEndedWait;
  if (timed || read.check) on_exit(AtExit, nullptr);
  return self.card;
}

// The checker's clocks have a place for each process of one job.
absl::Status CheckOneJob(const std::vector<Card>& cards, const Card& mine) {
  std::set<int> ranks;
  for (const Card& card : cards) {
    if (card.check != mine.check) {
      return Error(ErrorClass::kArg, "OSC_CHECK is 1 on some ranks and 0 on others");
    }
    if (mine.check != 0 &&
        (card.job != mine.job || card.size != mine.size || !ranks.insert(card.rank).second)) {
      return Error(ErrorClass::kArg,
                   "OSC_CHECK needs the first world that a process joins to hold the whole job");
    }
  }
  return absl::OkStatus();
}

}  // namespace

const Options& options() { return Self().options; }

absl::Status Join(const Bootstrap& bootstrap, const transport::Team& team) {
  Process& self = Self();
  const absl::StatusOr<Card> mine =
      Start({team.engine()->directory().self().id, bootstrap.rank, bootstrap.size});
  transport::Writer offer;
  offer.Add(mine.value_or(Card())).AddText(std::string(mine.status().message()));
  OSC_ASSIGN_OR_RETURN(const std::vector<std::string> offers, bootstrap.all_gather(offer.bytes()));
  if (std::ssize(offers) != team.size()) return Error(ErrorClass::kArg, "the all-gather failed");

  const std::lock_guard lock(self.mutex);
  const uint64_t first_job = transport::Reader(offers[0]).Take<Card>().job;
  std::vector<Card> cards;
  for (int rank = 0; rank < team.size(); ++rank) {
    transport::Reader reader(offers[static_cast<size_t>(rank)]);
    Card& card = cards.emplace_back(reader.Take<Card>());
    if (card.knows_job == 0) card.job = first_job;
    if (const std::string error = reader.TakeText(); !error.empty()) {
      return Error(ErrorClass::kArg, absl::StrCat("failed on rank ", rank, ": ", error));
    }
    if (rank == team.rank()) continue;
    if (team.peer(rank) >= self.job_ranks.size()) self.job_ranks.resize(team.peer(rank) + 1);
    self.job_ranks[team.peer(rank)] = card.rank;
  }
  if (std::exchange(self.card.knows_job, 1) == 0) self.card.job = first_job;
  return CheckOneJob(cards, self.card);
}

absl::Status StartInJob(int job_rank, int job_size) {
  return Start({.rank = job_rank, .size = job_size, .knows_job = 1}).status();
}

int JobRank() { return Self().card.rank; }
int JobSize() { return Self().card.size; }

int JobRankOf(const transport::Team& team, int rank) {
  const std::lock_guard lock(Self().mutex);
  return rank == team.rank() ? JobRank() : Self().job_ranks[team.peer(rank)];
}

void Print(const std::string& line) { std::fputs(("osc: " + line + "\n").c_str(), stderr); }

}  // namespace osc::debug
