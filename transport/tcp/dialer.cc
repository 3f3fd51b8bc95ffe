#include "transport/tcp/dialer.h"

#include <algorithm>
#include <array>
#include <cerrno>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "transport/error.h"

namespace osc::transport::tcp {
namespace {

constexpr std::chrono::milliseconds kHeadStart{10};
constexpr std::chrono::milliseconds kRedialDelay{20};
constexpr uint64_t kTimerTag = UINT64_MAX;

}  // namespace

absl::StatusOr<Dialer> Dialer::Create(const Secret& own_secret, std::chrono::seconds timeout) {
  Dialer dialer;
  dialer.own_secret_ = own_secret;
  dialer.timeout_ = timeout;
  OSC_ASSIGN_OR_RETURN(dialer.epoll_, Epoll::Create());
  OSC_ASSIGN_OR_RETURN(dialer.timer_, Timer::Create());
  OSC_RETURN_IF_ERROR(dialer.epoll_.Watch(dialer.timer_.descriptor(), EPOLLIN, kTimerTag));
  return dialer;
}

void Dialer::Start(PeerIndex peer, const Hello& hello, const std::vector<Endpoint>& endpoints) {
  const auto [entry, is_new] = dials_.try_emplace(peer);
  if (!is_new) return;
  Dial& dial = entry->second;
  dial.hello = hello;
  const Clock::time_point now = Clock::now();
  for (const Endpoint& endpoint : endpoints) {
    Attempt& attempt = dial.attempts.emplace_back();
    attempt.endpoint = endpoint;
    attempt.start = dial.attempts.size() == 1 ? now : now + kHeadStart;
  }
  Advance(peer, dial);
  // An attempt that has ended already raises no event of its own.
  if (dial.attempts.front().stage > Stage::kAwaitingAnswer) timer_.RingBy(now);
}

void Dialer::Cancel(PeerIndex peer) {
  if (auto entry = dials_.extract(peer)) {
    for (Attempt& attempt : entry.mapped().attempts) Close(attempt);
  }
}

bool Dialer::AwaitsAnswer(PeerIndex peer) const {
  const auto entry = dials_.find(peer);
  return entry != dials_.end() &&
         std::ranges::any_of(entry->second.attempts, [](const Attempt& attempt) {
           return attempt.stage == Stage::kAwaitingAnswer || attempt.stage == Stage::kAnswered;
         });
}

std::vector<Dialer::Outcome> Dialer::TakeOutcomes() {
  std::vector<PeerIndex> stirred;
  std::array<epoll_event, 64> events;
  for (const epoll_event& event : epoll_.Ready(events)) {
    if (event.data.u64 != kTimerTag) {
      stirred.push_back(static_cast<PeerIndex>(event.data.u64));
      continue;
    }
    timer_.Reset();
    for (const auto& [peer, dial] : dials_) stirred.push_back(peer);
  }

  std::vector<Outcome> outcomes;
  for (const PeerIndex peer : stirred) {
    const auto entry = dials_.find(peer);
    if (entry == dials_.end()) continue;
    Advance(peer, entry->second);
    std::vector<Attempt>& attempts = entry->second.attempts;
    const auto answered = std::ranges::find(attempts, Stage::kAnswered, &Attempt::stage);
    if (answered != attempts.end()) {
      epoll_.Forget(answered->socket.get());
      outcomes.push_back({peer, std::move(answered->socket)});
    } else if (std::ranges::all_of(attempts, [](auto& a) { return a.stage == Stage::kFailed; })) {
      const auto append_failure = [](std::string* out, const Attempt& attempt) {
        absl::StrAppend(out, attempt.failure.message());
      };
      outcomes.push_back(
          {peer, Error(ErrorClass::kProcAborted,
                       "cannot connect to " + absl::StrJoin(attempts, "; ", append_failure))});
    } else {
      continue;
    }
    Cancel(peer);
  }
  return outcomes;
}

void Dialer::Advance(PeerIndex peer, Dial& dial) {
  for (Attempt& attempt : dial.attempts) {
    if (absl::Status status = Advance(peer, dial.hello, attempt); !status.ok()) {
      Close(attempt);
      attempt.stage = Stage::kFailed;
      attempt.failure = std::move(status);
    }
    if (attempt.stage == Stage::kScheduled) timer_.RingBy(attempt.start);
  }
}

absl::Status Dialer::Advance(PeerIndex peer, const Hello& hello, Attempt& attempt) {
  if (attempt.stage == Stage::kScheduled && attempt.start <= Clock::now()) {
    // Descriptors may come free, so their lack is fatal only if it lasts.
    if (!SpareDescriptor()) return Redial(attempt, SystemError(attempt.endpoint.ToString()));
    OSC_ASSIGN_OR_RETURN(attempt.socket, StartConnecting(attempt.endpoint, timeout_));
    attempt.stage = Stage::kConnecting;
  }
  if (attempt.stage == Stage::kConnecting) {
    if (SendHello(attempt.socket.get(), hello)) {
      attempt.stage = Stage::kAwaitingAnswer;
      return epoll_.Watch(attempt.socket.get(), EPOLLIN, peer);
    }
    if (errno == EAGAIN) return epoll_.Watch(attempt.socket.get(), EPOLLOUT, peer);
    if (errno == ECONNRESET || errno == EPIPE) return RedialAfterHangUp(attempt);
    return SystemError(attempt.endpoint.ToString());
  }
  return attempt.stage == Stage::kAwaitingAnswer ? ReadAnswer(hello, attempt) : absl::OkStatus();
}

absl::Status Dialer::ReadAnswer(const Hello& hello, Attempt& attempt) {
  const HelloReader::State state = attempt.reader.Read(attempt.socket.get());
  if (state == HelloReader::State::kIncomplete) return absl::OkStatus();
  if (state == HelloReader::State::kClosed) return RedialAfterHangUp(attempt);
  const Hello& answer = attempt.reader.hello();
  if (answer.from != hello.to || !answer.IsFor(hello.from, own_secret_)) {
    return Error(ErrorClass::kOther, attempt.endpoint.ToString() + ": something else answered");
  }
  Configure(attempt.socket, timeout_);
  attempt.stage = Stage::kAnswered;
  return absl::OkStatus();
}

// A live peer hangs up if its own call is to win, if strangers crowded us out, or if it has no
// descriptor left. A dead one refuses the next attempt.
absl::Status Dialer::RedialAfterHangUp(Attempt& attempt) {
  return Redial(attempt, Error(ErrorClass::kOther,
                               attempt.endpoint.ToString() +
                                   ": it keeps hanging up, and may be out of descriptors"));
}

absl::Status Dialer::Redial(Attempt& attempt, const absl::Status& why) {
  if (++attempt.redials > timeout_ / kRedialDelay) return why;
  Close(attempt);
  attempt.reader = {};
  attempt.stage = Stage::kScheduled;
  attempt.start = Clock::now() + kRedialDelay;
  return absl::OkStatus();
}

void Dialer::Close(Attempt& attempt) {
  if (attempt.socket) epoll_.Forget(attempt.socket.get());
  attempt.socket = {};
}

}  // namespace osc::transport::tcp
