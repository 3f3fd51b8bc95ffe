// The checker's view of fences and of post, start, complete and wait: the clocks that they carry,
// and whether their assertions hold. Each method follows its call, under the engine's lock.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "debug/call.h"
#include "debug/check/exchange.h"
#include "debug/check/findings.h"

namespace osc::debug {

class ActiveEpochs {
 public:
  ActiveEpochs(Exchange& exchange, Findings& findings, int rank)
      : exchange_(exchange), findings_(findings), rank_(rank) {}

  void Fenced(Assertions assertions, bool succeeded);
  void Posted(const Call& call);
  void Started(const Call& call);
  void Completed();
  void Waited();
  // For an operation that no lock covers.
  void Issued(const Operation& operation);

  bool started() const { return started_; }

 private:
  void CheckAgreement(Assertions assertion, const char* name);
  void ReportFalse(const std::string& text);

  Exchange& exchange_;
  Findings& findings_;
  const int rank_;
  // By rank: the assertions of the last fence.
  std::string fenced_;
  // The first operation since then.
  const char* unfenced_call_ = nullptr;
  int unfenced_target_ = 0;
  bool started_ = false;
  // With the assertions that each posted.
  std::map<int, Assertions> targets_;
  std::vector<int> origins_;
};

}  // namespace osc::debug
