#include "conformance/testee/serve.h"

#include <sys/prctl.h>

#include <csignal>
#include <cstdlib>
#include <fstream>
#include <iostream>

#include "conformance/testee/interpreter.h"
#include "conformance/testee/job_files.h"
#include "google/protobuf/io/zero_copy_stream_impl.h"
#include "google/protobuf/util/delimited_message_util.h"

namespace osc::conformance {
namespace {

int Fail(const std::string& message) {
  std::cerr << "testee: " << message << "\n";
  return EXIT_FAILURE;
}

}  // namespace

int Serve(Backend& backend, const std::string& directory) {
  std::ifstream input(AssignmentsPath(directory), std::ios::binary);
  std::ofstream output(ResultsPath(directory, backend.rank()), std::ios::binary | std::ios::app);
  if (!input || !output) return Fail("every rank must be able to read and write " + directory);
  const auto report = [&](const RankResult& result) {
    google::protobuf::util::SerializeDelimitedToOstream(result, &output);
    if (!output.flush()) std::_Exit(Fail("cannot write a result in " + directory));
  };

  report(RankResult());

  google::protobuf::io::IstreamInputStream stream(&input);
  for (int number = 0;; ++number) {
    // Once this is passed, every rank has reported the case before.
    if (const Outcome outcome = backend.Barrier(); !outcome.ok()) return Fail(outcome.message);
    Assignment assignment;
    bool ended = false;
    if (!google::protobuf::util::ParseDelimitedFromZeroCopyStream(&assignment, &stream, &ended)) {
      return ended ? EXIT_SUCCESS : Fail("the assignments are damaged");
    }
    const absl::StatusOr<Plan> plan = Unfold(assignment.case_());
    if (!plan.ok()) return Fail(std::string(plan.status().message()));
    if (const std::string reason = backend.Unsupported(*plan); !reason.empty()) {
      RankResult result;
      result.set_unsupported(reason);
      report(result);
      continue;
    }
    const std::span digests(assignment.digests().data(),
                            static_cast<size_t>(assignment.digests_size()));
    Interpret(backend, *plan, digests, directory + "/meeting-" + std::to_string(number), report);
    // With a rank gone there can be no barrier and no orderly end.
    if (plan->Has(EXIT) || plan->Has(KILL)) std::_Exit(EXIT_SUCCESS);
  }
}

std::string StartTestee(int argc, char** argv) {
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  if (argc != 2)
    std::exit(Fail("this program is started by //conformance:report, with one directory"));
  return argv[1];
}

}  // namespace osc::conformance
