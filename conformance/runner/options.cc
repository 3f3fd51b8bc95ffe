#include "conformance/runner/options.h"

#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <filesystem>
#include <memory>

#include "absl/flags/flag.h"
#include "absl/flags/parse.h"
#include "absl/flags/usage.h"
#include "absl/flags/usage_config.h"
#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "conformance/model/plan.h"
#include "conformance/suite/text_file.h"
#include "tools/cpp/runfiles/runfiles.h"
#include "transport/error.h"

using Words = std::vector<std::string>;

constexpr absl::Duration kDefaultTimeout = absl::Seconds(30);

ABSL_FLAG(Words, transport, {},
          "Among shm, tcp, mixed, verbs and shm+verbs. By default the one that OSC_TRANSPORT or "
          "OSCRUN_HOSTS implies, or else the first three.");
ABSL_FLAG(Words, implementation, {},
          "Among osc, openmpi and mpich (Debian's), and mpi (the one that --repo_env=MPICC names). "
          "By default osc, or with --mpiexec or --preload, mpi.");
ABSL_FLAG(std::string, mpiexec, "", "The MPI's launcher and its options, split at spaces.");
ABSL_FLAG(std::string, preload, "",
          "libosc_mpi.so: grades the MPI testee through it, on every case and each transport.");
ABSL_FLAG(std::string, testee, "", "A testee to run in place of the implementation's own.");
ABSL_FLAG(std::string, failures, "", "A failure list in place of the implementation's own.");
ABSL_FLAG(std::string, matrix, "", "A matrix file in place of the built-in one.");
ABSL_FLAG(std::string, case, "", "Runs one case file, such as a saved failure.");
ABSL_FLAG(std::string, seed, "", "Runs the random program with this seed.");
ABSL_FLAG(Words, filter, {},
          "Names or their leading parts, with * and ? as wildcards. A leading - excludes.");
ABSL_FLAG(Words, tier, {"regular"}, "Among regular and large. The large tier needs 16 GiB.");
ABSL_FLAG(std::string, shard, "", "I/N: every Nth case, starting with the Ith.");
ABSL_FLAG(bool, list, false, "Prints the cases' names and runs nothing.");
ABSL_FLAG(std::string, out, "",
          "The directory for junit.xml, report.json, report.html and failed cases.");
ABSL_FLAG(absl::Duration, timeout, kDefaultTimeout, "After this a case has hung.");
ABSL_FLAG(absl::Duration, budget, absl::InfiniteDuration(),
          "After this the rest of a column is skipped.");
ABSL_FLAG(int, max_ranks, osc::conformance::kMaxRanks, "Cases with more ranks are skipped.");
ABSL_FLAG(bool, fail_fast, false, "Skips the rest of a column after its first failure.");

namespace osc::conformance {
namespace {

using bazel::tools::cpp::runfiles::Runfiles;

// The mixed job, with no other network allowed.
constexpr char kMixedVerbs[] = "shm+verbs";

std::string Environment(const char* name) {
  const char* value = std::getenv(name);
  return value == nullptr ? "" : value;
}

// `bazel run` starts programs in another directory than the user's.
std::string PathFlag(const absl::Flag<std::string>& flag) {
  const std::string path = absl::GetFlag(flag);
  return path.empty() ? ""
                      : std::filesystem::absolute(
                            std::filesystem::path(Environment("BUILD_WORKING_DIRECTORY")) / path)
                            .string();
}

std::string Repeated(const std::string& flag, const std::string& value) {
  return value.empty() ? "" : absl::StrCat(" --", flag, "=", Quoted(value));
}

// How the user starts this program. The package's wrapper says so.
std::string OwnCommand() {
  if (const std::string given = Environment("CONFORMANCE_COMMAND"); !given.empty()) {
    return Quoted(given);
  }
  return std::strlen(BAZEL_CURRENT_REPOSITORY) == 0 ? "tools/bazelw run //conformance:report --"
                                                    : "bazel run @osc//conformance:report --";
}

bool IsProgram(const std::string& name) {
  const Words directories = absl::StrSplit(Environment("PATH"), ':');
  return std::any_of(directories.begin(), directories.end(),
                     [&](const std::filesystem::path& directory) {
                       return access((directory / name).c_str(), X_OK) == 0;
                     });
}

// Whose exclusions apply. A transport from outside runs as tcp does, with all ranks on one host.
std::string NameInMatrix(const std::string& transport) {
  if (transport == kMixedVerbs) return "mixed";
  return !std::ranges::contains(kTransports, transport) ? "tcp" : transport;
}

absl::StatusOr<Words> Transports() {
  Words transports = absl::GetFlag(FLAGS_transport);
  if (transports.empty())
    transports = absl::StrSplit(Environment("OSC_TRANSPORT"), ',', absl::SkipEmpty());
  if (transports.empty()) {
    transports =
        Environment("OSCRUN_HOSTS").empty() ? Words{"shm", "tcp", "mixed"} : Words{"mixed"};
  }
  // Another testee may have other transports, and refuses those that it lacks.
  if (!absl::GetFlag(FLAGS_testee).empty()) return transports;
  for (const std::string& transport : transports) {
    if (!std::ranges::contains(kTransports, transport) && transport != kMixedVerbs) {
      return absl::InvalidArgumentError("the transport '" + transport +
                                        "' is not shm, tcp, mixed, verbs or shm+verbs");
    }
  }
  return transports;
}

absl::Status ReadFailures(const std::string& path, FailureList& list) {
  OSC_ASSIGN_OR_RETURN(Lines lines, ReadTextFile(path, list));
  for (const FailureList::Entry& entry : list.failures()) {
    if (entry.reason().empty() || entry.cases().empty()) {
      return InFile(path,
                    MistakeAt(std::max(lines[&entry], 1), "an entry needs a reason and cases"));
    }
  }
  return absl::OkStatus();
}

// Without a transport yet.
absl::StatusOr<Subject> MakeSubject(const std::string& implementation, const Runfiles& runfiles) {
  Subject subject;
  subject.name = implementation;
  subject.flags = " --implementation=" + implementation;
  if (implementation == "osc") {
    subject.launcher = {runfiles.Rlocation("osc/tools/oscrun")};
  } else if (implementation == "openmpi") {
    // Debian turns off the pt2pt component, and without it many windows cannot be made.
    subject.launcher = {"mpiexec.openmpi", "--oversubscribe", "--mca", "osc", "^ucx"};
    if (geteuid() == 0) subject.launcher.emplace_back("--allow-run-as-root");
  } else if (implementation == "mpich" || implementation == "mpi") {
    subject.launcher = {implementation == "mpi" ? "mpiexec" : "mpiexec.mpich"};
  } else {
    return absl::InvalidArgumentError("the implementation '" + implementation +
                                      "' is not osc, openmpi, mpich or mpi");
  }
  if (implementation != "osc") {
    const std::string mpiexec = absl::GetFlag(FLAGS_mpiexec);
    if (const Words words = absl::StrSplit(mpiexec, ' ', absl::SkipEmpty()); !words.empty()) {
      if (!IsProgram(words[0]))
        return absl::NotFoundError("--mpiexec names '" + words[0] + "', which was not found");
      subject.launcher = words;
    }
    subject.preload = PathFlag(FLAGS_preload);
    subject.flags += Repeated("mpiexec", mpiexec) + Repeated("preload", subject.preload);
    if (!subject.preload.empty()) subject.name += "+osc";
    if (!IsProgram(subject.launcher[0]))
      subject.unavailable = subject.launcher[0] + " is not installed.";
  }
  subject.testee = PathFlag(FLAGS_testee);
  if (subject.testee.empty())
    subject.testee = runfiles.Rlocation("osc/conformance/testee/" + implementation + "_testee");
  if (access(subject.testee.c_str(), X_OK) != 0)
    subject.unavailable = "This MPI was not installed when the runner was built.";

  std::string failures = PathFlag(FLAGS_failures);
  if (failures.empty() && implementation != "mpi") {
    failures =
        runfiles.Rlocation("osc/conformance/failures/" +
                           (subject.preload.empty() ? implementation : "osc") + ".textproto");
  }
  if (!failures.empty()) OSC_RETURN_IF_ERROR(ReadFailures(failures, subject.failures));
  return subject;
}

absl::Status AddSubjects(Options& options, const Runfiles& runfiles) {
  for (const std::string& path : {PathFlag(FLAGS_preload), PathFlag(FLAGS_testee)}) {
    if (!path.empty() && access(path.c_str(), R_OK) != 0) return SystemError(path);
  }
  OSC_ASSIGN_OR_RETURN(const Words transports, Transports());
  Words implementations = absl::GetFlag(FLAGS_implementation);
  const bool names_an_mpi =
      !absl::GetFlag(FLAGS_mpiexec).empty() || !absl::GetFlag(FLAGS_preload).empty();
  if (implementations.empty()) implementations = {names_an_mpi ? "mpi" : "osc"};
  if (implementations == Words{"osc"} && names_an_mpi) {
    return absl::InvalidArgumentError("--mpiexec and --preload need an MPI in --implementation");
  }
  for (const std::string& implementation : implementations) {
    OSC_ASSIGN_OR_RETURN(const Subject subject, MakeSubject(implementation, runfiles));
    if (implementation != "osc" && subject.preload.empty()) {
      options.subjects.push_back(subject);
      continue;
    }
    for (const std::string& transport : transports) {
      Subject& added = options.subjects.emplace_back(subject);
      added.transport = NameInMatrix(transport);
      if (transport != "mixed") added.routes = absl::StrReplaceAll(transport, {{"+", ","}});
      added.name += "/" + transport;
      added.flags += " --transport=" + transport;
      if (transport.ends_with("verbs") && access("/dev/infiniband", F_OK) != 0)
        added.unavailable = "This host has no RDMA device; tools/guest/with-rxe gives it one.";
    }
  }
  return absl::OkStatus();
}

absl::Status SetSelection(Options& options) {
  if (const std::string seed = absl::GetFlag(FLAGS_seed);
      !seed.empty() && !absl::SimpleAtoi(seed, &options.seed.emplace())) {
    return absl::InvalidArgumentError("--seed is '" + seed + "', not a whole number");
  }
  options.case_file = PathFlag(FLAGS_case);
  options.filters = absl::GetFlag(FLAGS_filter);
  for (const std::string& name : absl::GetFlag(FLAGS_tier)) {
    if (!Tier_Parse(absl::AsciiStrToUpper(name), &options.tiers.emplace_back())) {
      return absl::InvalidArgumentError("the tier '" + name + "' is not regular or large");
    }
  }
  if (const std::string shard = absl::GetFlag(FLAGS_shard); !shard.empty()) {
    const Words parts = absl::StrSplit(shard, '/');
    if (parts.size() != 2 || !absl::SimpleAtoi(parts[0], &options.shard) ||
        !absl::SimpleAtoi(parts[1], &options.shards) || --options.shard >= options.shards) {
      return absl::InvalidArgumentError("--shard is '" + shard + "', not I/N with I from 1 to N");
    }
  }
  if (size_t index = 0, total = 0; absl::SimpleAtoi(Environment("TEST_SHARD_INDEX"), &index) &&
                                   absl::SimpleAtoi(Environment("TEST_TOTAL_SHARDS"), &total)) {
    options.shard += index * options.shards;
    options.shards *= total;
    return WriteFile(Environment("TEST_SHARD_STATUS_FILE"), "");
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<Options> ParseOptions(int argc, char** argv) {
  absl::SetProgramUsageMessage("grades one-sided communication; see docs/conformance.md");
  absl::FlagsUsageConfig usage;
  usage.contains_help_flags = [](absl::string_view file) {
    return absl::StrContains(file, "conformance/");
  };
  usage.version_string = [] { return "osc_conformance " OSC_VERSION "\n"; };
  absl::SetFlagsUsageConfig(usage);
  if (const std::vector<char*> rest = absl::ParseCommandLine(argc, argv); rest.size() > 1) {
    return absl::InvalidArgumentError(
        absl::StrCat("unexpected argument '", rest[1], "'; see --help"));
  }
  std::string problem;
  const std::unique_ptr<Runfiles> runfiles(
      Runfiles::Create(argv[0], Environment("RUNFILES_MANIFEST_FILE"), Environment("RUNFILES_DIR"),
                       BAZEL_CURRENT_REPOSITORY, &problem));
  if (runfiles == nullptr) return absl::NotFoundError(problem);

  Options options;
  OSC_RETURN_IF_ERROR(SetSelection(options));
  OSC_RETURN_IF_ERROR(AddSubjects(options, *runfiles));
  options.matrix = PathFlag(FLAGS_matrix);
  const std::string atomics = Environment("OSC_ATOMICS");
  const absl::Duration timeout = absl::GetFlag(FLAGS_timeout);
  options.command = absl::StrCat(
      atomics.empty() ? "" : "OSC_ATOMICS=" + Quoted(atomics) + " ", OwnCommand(),
      Repeated("timeout", timeout == kDefaultTimeout ? "" : absl::FormatDuration(timeout)),
      Repeated("matrix", options.matrix), Repeated("case", options.case_file),
      Repeated("seed", absl::GetFlag(FLAGS_seed)), Repeated("testee", PathFlag(FLAGS_testee)),
      Repeated("failures", PathFlag(FLAGS_failures)),
      options.tiers == std::vector{REGULAR} ? "" : " --tier=regular,large");
  if (options.matrix.empty())
    options.matrix = runfiles->Rlocation("osc/conformance/matrix/all.textproto");
  options.list = absl::GetFlag(FLAGS_list);
  options.out = PathFlag(FLAGS_out);
  if (options.out.empty()) options.out = Environment("TEST_UNDECLARED_OUTPUTS_DIR");
  options.limits = {timeout, absl::GetFlag(FLAGS_budget), absl::GetFlag(FLAGS_max_ranks),
                    absl::GetFlag(FLAGS_fail_fast), Environment("TMPDIR")};
  if (options.limits.scratch.empty()) options.limits.scratch = "/tmp";
  if (options.limits.per_case <= absl::ZeroDuration())
    return absl::InvalidArgumentError("--timeout must be positive");
  return options;
}

}  // namespace osc::conformance
