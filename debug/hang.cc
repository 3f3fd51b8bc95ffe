#include "debug/hang.h"

#include <algorithm>
#include <set>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "debug/process.h"
#include "debug/window_tools.h"

namespace osc::debug {
namespace {

using transport::Clock;

// In a large job every rank may be waiting, and each question may open a connection.
constexpr int kMaxAsked = 64;
constexpr std::chrono::seconds kAnswerTime(3);

enum class Subject : uint8_t { kQuestion, kAnswer };

bool IsBarrier(const Call& call) { return call.verb == Verb::kFence || call.verb == Verb::kFree; }

void Report(Scope& scope, const std::string& text) {
  scope.stage = Scope::Stage::kReported;
  Print(
      absl::StrCat("waiting for ", options().hang_seconds, " s in ", scope.call.name, ": ", text));
}

}  // namespace

void WatchForHang() {
  Scope* const scope = Scope::current();
  if (scope == nullptr || scope->stage == Scope::Stage::kReported) return;
  const Clock::time_point now = Clock::now();
  if (scope->stalled_since == Clock::time_point()) scope->stalled_since = now;
  if (std::chrono::duration<double>(now - scope->stalled_since).count() < options().hang_seconds) {
    return;
  }
  WindowTools* const window = scope->window;
  if (window == nullptr || scope->call.verb == Verb::kMake) {
    return Report(*scope, absl::StrCat("rank ", JobRank(),
                                       ": collective call on a group, not "
                                       "reached by all of its ranks"));
  }
  if (std::exchange(scope->stage, Scope::Stage::kAsking) == Scope::Stage::kPatient) {
    window->hang().Ask(scope->call);
  }
  if (const std::optional<std::string> cause = window->hang().Conclude(scope->call)) {
    Report(*scope, absl::StrCat(window->DescribeRank(), ": ", *cause));
  }
}

std::string ListRanks(const std::vector<int>& ranks) {
  std::string text = ranks.size() == 1 ? "rank " : "ranks ";
  for (size_t first = 0, last = 0; first < ranks.size(); first = ++last) {
    while (last + 1 < ranks.size() && ranks[last + 1] == ranks[last] + 1) ++last;
    absl::StrAppend(&text, first == 0 ? "" : ", ", ranks[first]);
    if (last != first) absl::StrAppend(&text, last == first + 1 ? ", " : "-", ranks[last]);
  }
  return text;
}

HangInquiry::HangInquiry(Channel& channel, const sync::Synchronizer& synchronizer,
                         const sync::Notifications& notifications)
    : channel_(channel),
      port_(channel.port()),
      synchronizer_(synchronizer),
      notifications_(notifications) {
  channel.Listen(Topic::kHang, *this);
}

// The call's targets that have not confirmed all that was sent to them.
std::vector<int> HangInquiry::Unconfirmed(const Call& call) const {
  std::vector<int> ranks;
  for (int rank = 0; rank < port_.size(); ++rank) {
    const transport::Route* const route = port_.FindRoute(rank);
    // A lock also waits for the thread's previous one.
    if (route != nullptr && (call.Covers(rank) || call.verb == Verb::kLock) &&
        (!route->confirmed() || route->direct_pending())) {
      ranks.push_back(rank);
    }
  }
  return ranks;
}

void HangInquiry::Ask(const Call& call) {
  Inquiry& inquiry = inquiries_[std::this_thread::get_id()];
  inquiry = {++inquiries_made_, Clock::now() + kAnswerTime, {}};
  if (call.verb == Verb::kStart || call.verb == Verb::kWait || call.verb == Verb::kCounter ||
      call.verb == Verb::kCell) {
    return;
  }
  // A barrier hears from the ranks before this one, and a lock's holders that its rank does not
  // know of are that rank's neighbours.
  const std::vector<int> unconfirmed = Unconfirmed(call);
  const int centre = call.target >= 0       ? call.target
                     : !unconfirmed.empty() ? unconfirmed.front()
                                            : port_.rank();
  const int count = std::min(kMaxAsked, port_.size());
  const int first = IsBarrier(call) ? port_.rank() - count + 1 : centre - count / 2;
  for (int i = 0; i < count; ++i) inquiry.answers[(first + i + port_.size()) % port_.size()];
  for (const auto& [rank, answer] : inquiry.answers) {
    channel_.Send(rank, Topic::kHang,
                  transport::Writer().Add(Subject::kQuestion).Add(inquiry.number));
  }
}

bool HangInquiry::Hear(int sender, transport::Reader& message) {
  const auto kind = message.Take<Subject>();
  const auto number = message.Take<uint64_t>();
  if (kind == Subject::kQuestion) {
    const sync::Standing standing = synchronizer_.standing();
    transport::Writer answer;
    answer.Add(Subject::kAnswer).Add(number).Add(standing.barriers);
    for (const sync::LockClaim& claim : standing.locks) {
      answer.Add(claim.target).Add(claim.origin).Add(claim.type).Add(claim.granted);
    }
    channel_.Send(sender, Topic::kHang, answer);
    return message.ok();
  }
  sync::Standing standing;
  standing.barriers = message.Take<uint32_t>();
  while (message.ok() && !message.rest().empty()) {
    standing.locks.push_back({message.Take<int>(), message.Take<int>(), message.Take<LockType>(),
                              message.Take<uint8_t>() != 0});
  }
  for (auto& [thread, inquiry] : inquiries_) {
    if (inquiry.number == number) inquiry.answers[sender] = standing;
  }
  return kind == Subject::kAnswer && message.ok();
}

std::optional<std::string> HangInquiry::Conclude(const Call& call) {
  const Inquiry& inquiry = inquiries_[std::this_thread::get_id()];
  std::vector<int> silent;
  for (const auto& [rank, answer] : inquiry.answers) {
    if (!answer) silent.push_back(rank);
  }
  if (!port_.status().ok() || (!silent.empty() && Clock::now() < inquiry.deadline)) {
    return std::nullopt;
  }
  std::string text = Explain(call, inquiry);
  if (!silent.empty()) absl::StrAppend(&text, "; no answer from ", ListRanks(silent));
  inquiries_.erase(std::this_thread::get_id());
  return text;
}

std::string HangInquiry::Explain(const Call& call, const Inquiry& inquiry) const {
  const auto due = [](const char* what, const std::vector<int>& ranks) {
    return ranks.empty() ? what : absl::StrCat(what, ", not called by ", ListRanks(ranks));
  };
  if (IsBarrier(call)) return ExplainBarrier(call, inquiry);
  if (call.verb == Verb::kStart) return due("post", synchronizer_.standing().posts_due);
  if (call.verb == Verb::kWait) return due("complete", synchronizer_.standing().completes_due);
  if (call.verb == Verb::kCounter) {
    return absl::StrCat("notification counter ", call.item, ", at ",
                        notifications_.value(static_cast<int>(call.item)), " of ", call.amount);
  }
  if (call.verb == Verb::kCell) {
    return absl::StrCat("condition on its own bytes [", call.item, ", ", call.item + call.amount,
                        ")");
  }
  std::vector<int> unconfirmed = Unconfirmed(call);
  std::vector<std::string> causes;
  for (int rank = 0; rank < port_.size(); ++rank) {
    const bool locks =
        (call.verb == Verb::kLock || call.verb == Verb::kLockAll) && call.Covers(rank);
    if (!locks && call.target != rank &&
        !std::binary_search(unconfirmed.begin(), unconfirmed.end(), rank)) {
      continue;
    }
    if (std::string cause = ExplainLock(call, rank, inquiry); !cause.empty()) {
      causes.push_back(std::move(cause));
      std::erase(unconfirmed, rank);
    }
  }
  if (causes.empty() && !unconfirmed.empty()) {
    return absl::StrCat("completion of operations on ", ListRanks(unconfirmed));
  }
  if (!causes.empty()) return absl::StrJoin(causes, "; ");
  const char* const what =
      call.verb == Verb::kLock || call.verb == Verb::kLockAll ? "lock on " : "progress on ";
  return absl::StrCat(what, call.target >= 0 ? ListRanks({call.target}) : "all ranks");
}

std::string HangInquiry::ExplainBarrier(const Call& call, const Inquiry& inquiry) const {
  const uint32_t mine = synchronizer_.standing().barriers;
  std::vector<int> behind;
  for (const auto& [rank, answer] : inquiry.answers) {
    if (answer && static_cast<int32_t>(answer->barriers - mine) < 0) behind.push_back(rank);
  }
  std::string text = call.verb == Verb::kFence ? "fence" : "free";
  if (!behind.empty()) absl::StrAppend(&text, ", not reached by ", ListRanks(behind));
  if (port_.size() > kMaxAsked) {
    absl::StrAppend(&text, "; only the ", kMaxAsked - 1, " ranks before this one were asked");
  }
  return text;
}

std::string HangInquiry::ExplainLock(const Call& call, int target, const Inquiry& inquiry) const {
  LockType wanted = call.verb == Verb::kLock ? call.lock : LockType::kShared;
  std::set<int> writers;
  std::set<int> holders;
  for (const auto& [rank, answer] : inquiry.answers) {
    if (!answer) continue;
    for (const sync::LockClaim& claim : answer->locks) {
      if (claim.target != target) continue;
      if (claim.origin == port_.rank()) {
        if (claim.granted) return "";
        wanted = claim.type;
      } else if (claim.granted) {
        holders.insert(claim.origin);
        if (claim.type == LockType::kExclusive) writers.insert(claim.origin);
      }
    }
  }
  const bool exclusive = wanted == LockType::kExclusive;
  const std::set<int>& in_the_way = exclusive ? holders : writers;
  if (in_the_way.empty()) return "";
  return absl::StrCat(exclusive ? "exclusive" : "shared", " lock on rank ", target, ", held by ",
                      ListRanks({in_the_way.begin(), in_the_way.end()}));
}

}  // namespace osc::debug
