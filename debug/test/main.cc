// Usage: programs wrong | right | hang NAME GATES | traffic NAME PUTS
#include <sys/resource.h>

#include <array>
#include <cstdlib>
#include <iostream>
#include <string>
#include <vector>

#include "debug/test/programs.h"
#include "osc/osc.h"

namespace osc::debug {

void Must(const absl::Status& status) {
  if (status.ok()) return;
  std::cerr << std::string(status.message()) + "\n";
  std::exit(EXIT_FAILURE);
}

namespace {

// One epoch of each kind, with a known amount of traffic to the next rank.
void RunTraffic(const World& world, const std::string& name, size_t puts) {
  auto window = Must(Window<int32_t>::Allocate(world, 16, {{"osc_name", name}}));
  const int right = (world.rank() + 1) % world.size();
  const int left = (world.rank() + world.size() - 1) % world.size();
  auto fenced = Must(window.Fence());
  for (size_t i = 0; i < puts; ++i) fenced.Put(right, 0, 1);
  Must(std::move(fenced).Close());

  auto exposure = Must(window.Post(std::array{left}));
  auto access = Must(window.Start(std::array{right}));
  std::array<int32_t, 3> fetched = {};
  access.Get(right, 0, fetched);
  Must(std::move(access).Close());
  Must(std::move(exposure).Close());
  Must(world.Barrier());

  auto locked = Must(window.Lock(LockType::kExclusive, right));
  locked.AccumulateNotify(right, 4, fetched, kBitXor, 5);
  Must(std::move(locked).Close());
  Must(window.WaitCounter(5, 1));
  Must(std::move(window).Free());
  rusage usage = {};
  getrusage(RUSAGE_SELF, &usage);
  std::cout << "peak_kib=" + std::to_string(usage.ru_maxrss) + "\n";
}

}  // namespace
}  // namespace osc::debug

int main(int argc, char** argv) {
  namespace debug = osc::debug;
  const std::vector<std::string> words(argv + 1, argv + argc);
  const osc::World world = debug::Must(osc::World::Join());
  if (words.at(0) == "hang") {
    debug::RunHang(world, words.at(1), words.at(2));
  } else if (words[0] == "traffic") {
    debug::RunTraffic(world, words.at(1), std::stoul(words.at(2)));
  } else {
    debug::RunMistakes(world, /*fixed=*/words[0] == "right");
  }
  // One rank's failure ends the job, so all have their say first.
  debug::Must(world.Finalize());
}
