#include "tools/launcher/options.h"

#include <getopt.h>

#include <algorithm>
#include <array>
#include <cstdlib>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "transport/error.h"

namespace osc::launcher {
namespace {

constexpr int kMaxRanks = 65536;

constexpr char kHelp[] = R"(Usage: oscrun -n RANKS [OPTION]... PROGRAM [ARGUMENT]...
Runs RANKS processes of PROGRAM on this host as one osc job.

  -n, --ranks=N     The number of processes.
      --hosts=K     Split the ranks, in blocks, into K pretend hosts that share no memory.
                    'each' gives every rank its own. The default is $OSCRUN_HOSTS, else one.
      --keep-going  When a rank fails, let the others run on.
      --no-bind     Do not give each rank its own share of the CPUs.
  -h, --help        Print this text.
      --version     Print the version.

Rank 0 reads standard input. Each rank finds OSCRUN_RANK and OSCRUN_SIZE in its environment.
The exit status is that of the first rank to fail (128 + the signal, if one killed it), 2 for a bad
command line, 125 if oscrun itself fails, and 127 if PROGRAM cannot be run.
)";

constexpr auto kLongOptions = std::to_array<option>({
    {"ranks", required_argument, nullptr, 'n'},
    {"hosts", required_argument, nullptr, 'H'},
    {"keep-going", no_argument, nullptr, 'K'},
    {"no-bind", no_argument, nullptr, 'B'},
    {"help", no_argument, nullptr, 'h'},
    {"version", no_argument, nullptr, 'V'},
    {},
});

absl::StatusOr<int> ParseCount(const char* name, const std::string& text) {
  int count = 0;
  if (absl::SimpleAtoi(text, &count) && count >= 1 && count <= kMaxRanks) return count;
  return Error(ErrorClass::kArg,
               absl::StrCat(name, " is '", text, "', but must be a number from 1 to ", kMaxRanks));
}

absl::StatusOr<int> ParseHosts(const char* name, const std::string& text) {
  if (text == "each") return kMaxRanks;
  return ParseCount(name, text);
}

}  // namespace

absl::StatusOr<Options> ParseOptions(int argc, char** argv) {
  Options options;
  while (true) {
    const char* word = argv[optind];
    // '+' stops at the program, whose own options follow; ':' leaves the messages to us.
    const int letter = getopt_long(argc, argv, "+:n:h", kLongOptions.data(), nullptr);
    if (letter == -1) break;
    switch (letter) {
      case 'n': {
        OSC_ASSIGN_OR_RETURN(options.ranks, ParseCount("-n", optarg));
        break;
      }
      case 'H': {
        OSC_ASSIGN_OR_RETURN(options.hosts, ParseHosts("--hosts", optarg));
        break;
      }
      case 'K':
        options.keep_going = true;
        break;
      case 'B':
        options.bind = false;
        break;
      case 'h':
        options.notice = kHelp;
        return options;
      case 'V':
        options.notice = "oscrun " OSC_VERSION "\n";
        return options;
      case ':':
        return Error(ErrorClass::kArg, absl::StrCat(word, " needs a value"));
      default:
        return Error(ErrorClass::kArg, absl::StrCat("unknown option ", word));
    }
  }
  if (options.ranks == 0) return Error(ErrorClass::kArg, "-n must give the number of ranks");
  options.command.assign(argv + optind, argv + argc);
  if (options.command.empty()) return Error(ErrorClass::kArg, "no program to run");
  const char* default_hosts = std::getenv("OSCRUN_HOSTS");
  if (options.hosts == 0 && default_hosts != nullptr && *default_hosts != '\0') {
    OSC_ASSIGN_OR_RETURN(options.hosts, ParseHosts("OSCRUN_HOSTS", default_hosts));
  }
  options.hosts = std::min(options.hosts, options.ranks);
  return options;
}

}  // namespace osc::launcher
