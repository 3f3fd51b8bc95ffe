#include "benchmarks/worker/serve.h"

#include <sched.h>
#include <sys/socket.h>
#include <sys/un.h>

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <thread>
#include <vector>

namespace osc::bench {
namespace {

// Launchers differ in how they bind, so every contender binds itself: even ranks to the first CPU
// or two, odd ranks to the next.
void Bind(int rank) {
  cpu_set_t set;
  if (sched_getaffinity(0, sizeof set, &set) != 0) return;
  std::vector<size_t> cpus;
  for (size_t cpu = 0; cpu < CPU_SETSIZE; ++cpu) {
    if (CPU_ISSET(cpu, &set)) cpus.push_back(cpu);
  }
  const size_t share = std::min<size_t>(cpus.size() / 2, 2);
  if (share == 0) return;
  CPU_ZERO(&set);
  for (size_t i = 0; i < share; ++i) CPU_SET(cpus[static_cast<size_t>(rank % 2) * share + i], &set);
  sched_setaffinity(0, sizeof set, &set);
}

int Connect(const std::string& path) {
  sockaddr_un address = {AF_UNIX, {}};
  if (path.size() >= sizeof address.sun_path) Die("the socket's path is too long: " + path);
  path.copy(address.sun_path, path.size());
  const int driver = socket(AF_UNIX, SOCK_SEQPACKET, 0);
  if (connect(driver, reinterpret_cast<sockaddr*>(&address), sizeof address) != 0) {
    Die("cannot reach the driver at " + path + ": " + std::strerror(errno));
  }
  return driver;
}

// Empty once the driver has hung up.
std::string Receive(int driver) {
  char text[1024];
  ssize_t size = 0;
  do {
    size = recv(driver, text, sizeof text, 0);
  } while (size < 0 && errno == EINTR);
  return {text, static_cast<size_t>(std::max<ssize_t>(size, 0))};
}

void Answer(int driver, const std::string& text) {
  send(driver, text.data(), text.size(), MSG_NOSIGNAL);
}

}  // namespace

Arguments ParseArguments(int argc, char** argv) {
  if (argc == 3) return {argv[1], argv[2]};
  const std::string option = argc == 2 ? argv[1] : "";
  if (option == "--version") {
    std::puts("osc_bench worker " OSC_VERSION);
    std::exit(EXIT_SUCCESS);
  }
  std::fprintf(option == "--help" ? stdout : stderr,
               "Usage: %s SOCKET INTERFACE\nOne rank of a job that osc_bench starts.\n", argv[0]);
  std::exit(option == "--help" ? EXIT_SUCCESS : 2);
}

void Serve(const Arguments& arguments, int rank, const Factory& factory,
           const std::function<uint64_t()>& messages_sent) {
  Bind(rank);
  const int driver = Connect(arguments.socket);
  Answer(driver, "ok " + std::to_string(rank));
  const auto messages = [&] { return messages_sent ? messages_sent() : 0; };
  std::unique_ptr<Measurement> measurement;
  for (std::string line; !(line = Receive(driver)).empty();) {
    const std::string command = line.substr(0, line.find(' '));
    const std::string rest = line.substr(command.size());
    if (command == "prepare") {
      measurement = factory(ParseSpec(rest));
      Answer(driver, measurement ? "ok" : "unsupported");
    } else if (measurement == nullptr) {
      Die("'" + command + "' came before a workload");
    } else if (command == "time") {
      Meter meter(/*counts=*/false);
      measurement->Run(std::stoll(rest), meter);
      Answer(driver, "ok " + std::to_string(1e9 * meter.seconds()) + "e-9");
    } else if (command == "count") {
      Meter meter(/*counts=*/true);
      const uint64_t before = messages();
      measurement->Run(std::stoll(rest), meter);
      const Counts counts = meter.counts();
      std::string answer = "ok";
      for (const uint64_t count :
           {counts.instructions, counts.system_calls, counts.allocations, messages() - before}) {
        answer.append(" ").append(std::to_string(count));
      }
      Answer(driver, answer);
    } else if (command == "finish") {
      const bool right = measurement->Check();
      measurement.reset();
      Answer(driver, right ? "ok" : "wrong");
    } else {
      Die("there is no command '" + command + "'");
    }
  }
}

void InThreads(int threads, const std::function<void(int)>& body) {
  std::vector<std::jthread> others;
  for (int thread = 1; thread < threads; ++thread) others.emplace_back(body, thread);
  body(0);
}

}  // namespace osc::bench
