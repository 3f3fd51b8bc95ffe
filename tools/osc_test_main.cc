// The main of osc_test. Rank 0 prints GoogleTest's usual report and writes its files; the other
// ranks print only their failures.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cstdio>
#include <cstdlib>
#include <string>
#include <utility>

#include "transport/bootstrap/bootstrap.h"

namespace {

class RankReporter : public testing::EmptyTestEventListener {
 public:
  explicit RankReporter(osc::Bootstrap job) : job_(std::move(job)) {}

  void OnTestStart(const testing::TestInfo& test) override {
    test_ = std::string(test.test_suite_name()) + "." + test.name();
  }

  void OnTestPartResult(const testing::TestPartResult& part) override {
    if (job_.rank == 0 || !part.failed()) return;
    std::printf("%s:%d: Failure on rank %d in %s\n%s\n",
                part.file_name() != nullptr ? part.file_name() : "unknown file", part.line_number(),
                job_.rank, test_.c_str(), part.message());
  }

  void OnTestEnd(const testing::TestInfo& test) override {
    if (test.result()->Failed()) failed_tests_ += " " + test_;
    // This rank left the test early, so the others may be waiting for it in a collective call.
    if (job_.size > 1 && test.result()->HasFatalFailure()) std::_Exit(EXIT_FAILURE);
  }

  // Puts the other ranks' failures into rank 0's report. oscrun reports a rank that has exited.
  void OnEnvironmentsTearDownEnd(const testing::UnitTest& /*all_tests*/) override {
    const auto failed = job_.all_gather(std::exchange(failed_tests_, ""));
    if (job_.rank != 0 || !failed.ok()) return;
    for (size_t rank = 1; rank < failed->size(); ++rank) {
      if (!failed->at(rank).empty())
        ADD_FAILURE() << "rank " << rank << " failed" << failed->at(rank);
    }
  }

 private:
  const osc::Bootstrap job_;
  std::string test_;
  std::string failed_tests_;
};

}  // namespace

int main(int argc, char** argv) {
  std::setvbuf(stdout, nullptr, _IOLBF, BUFSIZ);
  const auto job = osc::LauncherBootstrap();
  if (!job.ok()) {
    std::fprintf(stderr, "%s\n", job.status().ToString().c_str());
    return EXIT_FAILURE;
  }
  testing::InitGoogleMock(&argc, argv);
  testing::TestEventListeners& listeners = testing::UnitTest::GetInstance()->listeners();
  if (job->rank != 0) {
    unsetenv("TEST_PREMATURE_EXIT_FILE");
    delete listeners.Release(listeners.default_result_printer());
    delete listeners.Release(listeners.default_xml_generator());
  }
  listeners.Append(new RankReporter(*job));
  return RUN_ALL_TESTS();
}
