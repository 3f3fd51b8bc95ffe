#include "debug/check/active_epochs.h"

#include "absl/strings/str_cat.h"
#include "debug/hang.h"

namespace osc::debug {

using Signal = Exchange::Signal;

void ActiveEpochs::ReportFalse(const std::string& text) {
  findings_.Report("false assertion", text, [&] { return text; });
}

void ActiveEpochs::Fenced(Assertions assertions, bool succeeded) {
  std::string all = exchange_.Meet(static_cast<uint8_t>(assertions));
  if (!succeeded) return;
  fenced_ = std::move(all);
  const char* const call = std::exchange(unfenced_call_, nullptr);
  if ((assertions & kNoPrecede) != 0 && call != nullptr) {
    ReportFalse(
        absl::StrCat("Fence with NOPRECEDE completes a ", call, " to rank ", unfenced_target_));
  }
  // All ranks know, so one tells.
  if (rank_ != 0) return;
  CheckAgreement(kNoPrecede, "NOPRECEDE");
  CheckAgreement(kNoSucceed, "NOSUCCEED");
}

void ActiveEpochs::CheckAgreement(Assertions assertion, const char* name) {
  std::vector<int> with;
  std::vector<int> without;
  for (size_t rank = 0; rank < fenced_.size(); ++rank) {
    ((static_cast<Assertions>(fenced_[rank]) & assertion) != 0 ? with : without)
        .push_back(static_cast<int>(rank));
  }
  if (with.empty() || without.empty()) return;
  ReportFalse(absl::StrCat("Fence has ", name, " on ", ListRanks(with), " but not on ",
                           ListRanks(without)));
}

void ActiveEpochs::Posted(const Call& call) {
  origins_.assign(call.ranks.begin(), call.ranks.end());
  const std::string note = transport::Writer().Add(call.assertions).Add(Tick()).bytes();
  for (const int origin : call.ranks) exchange_.Send(origin, Signal::kPost, note);
}

void ActiveEpochs::Started(const Call& call) {
  started_ = true;
  const bool unchecked = (call.assertions & kNoCheck) != 0;
  const std::shared_ptr<const Times> before = Now();
  for (const int target : call.ranks) {
    const Exchange::Heard* const post = exchange_.Receive(target, Signal::kPost, !unchecked);
    const std::string text = post != nullptr ? post->note : "";
    transport::Reader note(text);
    const Assertions posted = targets_[target] = note.Take<Assertions>();
    if (unchecked && (post == nullptr || !Knows(*before, note.Take<Stamp>()))) {
      ReportFalse(absl::StrCat("Start has NOCHECK, but nothing orders the Post of rank ", target,
                               " before it"));
    } else if (post != nullptr && unchecked != ((posted & kNoCheck) != 0)) {
      ReportFalse(absl::StrCat("only one of Start and the Post of rank ", target, " has NOCHECK"));
    }
    if (post != nullptr) Merge(post->times);
  }
}

void ActiveEpochs::Completed() {
  started_ = false;
  for (const auto& [target, assertions] : std::exchange(targets_, {}))
    exchange_.Send(target, Signal::kComplete, "");
}

void ActiveEpochs::Waited() {
  for (const int origin : std::exchange(origins_, {})) {
    if (const auto* const complete = exchange_.Receive(origin, Signal::kComplete, /*wait=*/true)) {
      Merge(complete->times);
    }
  }
}

void ActiveEpochs::Issued(const Operation& operation) {
  if (!started_ && unfenced_call_ == nullptr) {
    unfenced_call_ = operation.name;
    unfenced_target_ = operation.target;
  }
  const auto target = static_cast<size_t>(operation.target);
  const Assertions promised = started_                  ? targets_[operation.target]
                              : target < fenced_.size() ? static_cast<Assertions>(fenced_[target])
                                                        : 0;
  if (operation.source == nullptr || (promised & kNoPut) == 0) return;
  findings_.Report("false assertion", absl::StrCat(operation.name, target), [&] {
    const Span bounds = BoundsOf(operation.access);
    return absl::StrCat(operation.name, " writes bytes [", bounds.begin, ", ", bounds.end,
                        ") of rank ", target, ", whose ", started_ ? "Post" : "Fence",
                        " has NOPUT");
  });
}

}  // namespace osc::debug
