// osc over TCP loopback beside a bare socket. The contenders take turns, and each figure is the
// median of its turns.
//
//   tools/bazelw run //tools/cluster:tcp_benchmark
#include <arpa/inet.h>
#include <netinet/tcp.h>
#include <sys/socket.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <cstdio>
#include <ctime>
#include <functional>
#include <string>
#include <thread>
#include <vector>

#include "osc/osc.h"

namespace {

using Clock = std::chrono::steady_clock;
using Microseconds = std::chrono::duration<double, std::micro>;
using Epoch = osc::LockEpoch<int64_t>;

constexpr int kOrigin = 0;
constexpr int kTarget = 1;
constexpr int kTurns = 15;
constexpr size_t kWord = sizeof(int64_t);
constexpr size_t kBulkBytes = 1 << 20;
constexpr size_t kCells = kBulkBytes / kWord;
// The target computes until this cell changes.
constexpr size_t kStopCell = kCells;
constexpr size_t kScattered = 10'000;
constexpr Microseconds kPause(300);

void Check(const absl::Status& status) {
  if (status.ok()) return;
  std::fprintf(stderr, "%s\n", status.ToString().c_str());
  std::_Exit(EXIT_FAILURE);
}

template <typename T>
T Checked(absl::StatusOr<T> result) {
  Check(result.status());
  return *std::move(result);
}

void CheckCall(bool succeeded, const char* call) {
  if (!succeeded) Check(osc::SystemError(call));
}

class BareSocket {
 public:
  explicit BareSocket(const osc::World& world) : socket_(socket(AF_INET, SOCK_STREAM, 0)) {
    sockaddr_in address{AF_INET, 0, {htonl(INADDR_LOOPBACK)}, {}};
    auto* const generic = reinterpret_cast<sockaddr*>(&address);
    socklen_t size = sizeof address;
    if (world.rank() == kTarget) {
      CheckCall(bind(socket_, generic, size) == 0 && listen(socket_, 1) == 0, "listen");
      getsockname(socket_, generic, &size);
    }
    address = Checked(world.AllGather(address))[kTarget];
    if (world.rank() == kTarget) {
      close(std::exchange(socket_, accept(socket_, nullptr, nullptr)));
    } else {
      CheckCall(connect(socket_, generic, size) == 0, "connect");
    }
    const int on = 1;
    CheckCall(setsockopt(socket_, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on) == 0, "setsockopt");
  }

  void Send(const void* data, size_t size) const {
    Repeat(size, [&](size_t done) {
      return send(socket_, static_cast<const char*>(data) + done, size - done, MSG_DONTWAIT);
    });
  }
  // Spins, unless `flags` lets it sleep.
  void Receive(void* data, size_t size, int flags = MSG_DONTWAIT) const {
    Repeat(size, [&](size_t done) {
      return recv(socket_, static_cast<char*>(data) + done, size - done, flags);
    });
  }

 private:
  template <typename Call>
  static void Repeat(size_t size, Call call) {
    for (size_t done = 0; done < size;) {
      const ssize_t moved = call(done);
      CheckCall(moved > 0 || (moved < 0 && errno == EAGAIN), "bare socket");
      if (moved > 0) done += static_cast<size_t>(moved);
    }
  }

  int socket_;
};

struct Row {
  std::string name;
  // The bare row to compare with, if any.
  std::string baseline;
  // Both ranks call it; the origin's result is the microseconds that one operation took.
  std::function<double()> turn;
  std::vector<double> times = {};

  double Median() {
    std::ranges::sort(times);
    return times[times.size() / 2];
  }
};

// The mean time of `step`, leaving out the pause before each.
double Time(int repeats, Microseconds pause, const std::function<void()>& step) {
  step();
  Microseconds total{};
  for (int i = 0; i < repeats; ++i) {
    const auto resume = Clock::now() + pause;
    Clock::time_point start = Clock::now();
    while (start < resume) start = Clock::now();
    step();
    total += Clock::now() - start;
  }
  return total.count() / repeats;
}

class Benchmark {
 public:
  explicit Benchmark(const osc::World& world)
      : world_(world),
        bare_(world),
        window_(Checked(osc::Window<int64_t>::Allocate(world, kCells + 1))) {
    std::ranges::fill(window_.local(), 0);
  }

  void Run() {
    std::vector<Row> rows = Rows();
    for (int turn = 0; turn < kTurns; ++turn) {
      for (Row& row : rows) {
        Check(world_.Barrier());
        row.times.push_back(row.turn());
      }
    }
    Check(world_.Barrier());
    const double idle = std::ranges::max(Checked(world_.AllGather(IdleShareOfACore())));
    Check(std::move(window_).Free());
    if (!is_origin()) return;
    std::printf("%-42s %10s %14s %12s\n", "Workload", "us each", "million/s", "time / bare");
    for (Row& row : rows) {
      std::printf("%-42s %10.3f %14.3f", row.name.c_str(), row.Median(), 1 / row.Median());
      const auto baseline = std::ranges::find(rows, row.baseline, &Row::name);
      if (baseline != rows.end()) std::printf(" %12.2f", row.Median() / baseline->Median());
      std::printf("\n");
    }
    std::printf("An idle rank uses %.3f%% of a core.\n", 100 * idle);
  }

 private:
  using Step = std::function<void(Epoch&)>;

  bool is_origin() const { return world_.rank() == kOrigin; }

  std::vector<Row> Rows() {
    const char* const trip = "bare round trip";
    const char* const bulk = "bare 1 MB and a reply";
    const char* const busy = "target computes: bare, sleeping thread";
    const char* const paused = "the same with pauses: bare";
    const Step fetch_add = [this](Epoch& e) { e.FetchAndOp(kTarget, 0, 1, data_[0], osc::kSum); };
    const Step put_bulk = [this](Epoch& e) { e.Put(kTarget, 0, std::span<const int64_t>(data_)); };
    const Step get_bulk = [this](Epoch& e) { e.Get(kTarget, 0, std::span(data_)); };
    const Step sum_bulk = [this](Epoch& e) {
      e.Accumulate(kTarget, 0, std::span<const int64_t>(data_), osc::kSum);
    };
    return {
        {trip, "", [this] { return Bare(2000, kWord); }},
        {"put, flush", trip, Flushed(2000, [](Epoch& e) { e.Put(kTarget, 0, 1); })},
        {"get, flush", trip, Flushed(2000, [this](Epoch& e) { e.Get(kTarget, 0, data_[0]); })},
        {"fetch-and-add, flush", trip, Flushed(2000, fetch_add)},
        {"lock, put, unlock", trip, [this] { return LockPutUnlock(2000); }},
        {"scattered puts", "", Scattered([](Epoch& e, size_t i) { e.Put(kTarget, i, 1); })},
        {"scattered gets", "",
         Scattered([this](Epoch& e, size_t i) { e.Get(kTarget, i, data_[i]); })},
        {"scattered sums", "",
         Scattered([](Epoch& e, size_t i) { e.Accumulate(kTarget, i, 1, osc::kSum); })},
        {bulk, "", [this] { return Bare(100, kBulkBytes); }},
        {"1 MB put, flush", bulk, Flushed(100, put_bulk)},
        {"1 MB get, flush", bulk, Flushed(100, get_bulk)},
        {"1 MB sum, flush", bulk, Flushed(100, sum_bulk)},
        {busy, "", [this] { return BareWhileComputing(1000, {}); }},
        {"target computes: fetch-and-add", busy, WhileComputing(1000, {}, fetch_add)},
        {paused, "", [this] { return BareWhileComputing(100, kPause); }},
        {"the same with pauses: fetch-and-add", paused, WhileComputing(100, kPause, fetch_add)},
    };
  }

  double Bare(int repeats, size_t size, Microseconds pause = {}, int target_flags = MSG_DONTWAIT) {
    int64_t reply = 0;
    if (is_origin()) {
      return Time(repeats, pause, [&] {
        bare_.Send(data_.data(), size);
        bare_.Receive(&reply, kWord);
      });
    }
    return Time(repeats, {}, [&] {
      bare_.Receive(window_.local().data(), size, target_flags);
      bare_.Send(&reply, kWord);
    });
  }

  double BareWhileComputing(int repeats, Microseconds pause) {
    if (is_origin()) return Bare(repeats, kWord, pause);
    std::atomic<bool> served = false;
    const std::jthread server([&] {
      Bare(repeats, kWord, {}, /*target_flags=*/0);
      served = true;
    });
    while (!served) {
    }
    return 0;
  }

  double TimeFlushed(int repeats, Microseconds pause, const Step& step) {
    Epoch epoch = Checked(window_.LockAll());
    const double time = Time(repeats, pause, [&] {
      step(epoch);
      Check(epoch.Flush(kTarget));
    });
    Check(std::move(epoch).Close());
    return time;
  }

  // The target serves from the barrier that follows.
  std::function<double()> Flushed(int repeats, const Step& step) {
    return [=, this] { return is_origin() ? TimeFlushed(repeats, {}, step) : 0; };
  }

  template <typename Operation>
  std::function<double()> Scattered(Operation operation) {
    const auto all = Flushed(20, [=](Epoch& epoch) {
      for (size_t i = 0; i < kScattered; ++i) operation(epoch, i * 7919 % kCells);
    });
    return [=] { return all() / kScattered; };
  }

  double LockPutUnlock(int repeats) {
    if (!is_origin()) return 0;
    return Time(repeats, {}, [&] {
      Epoch epoch = Checked(window_.Lock(osc::LockType::kExclusive, kTarget));
      epoch.Put(kTarget, 0, 1);
      Check(std::move(epoch).Close());
    });
  }

  std::function<double()> WhileComputing(int repeats, Microseconds pause, const Step& step) {
    return [=, this] {
      const int64_t stop = ++stops_;
      if (!is_origin()) {
        while (std::atomic_ref(window_.local()[kStopCell]) != stop) {
        }
        return 0.0;
      }
      const double time = TimeFlushed(repeats, pause, step);
      TimeFlushed(1, {}, [&](Epoch& epoch) { epoch.Put(kTarget, kStopCell, stop); });
      return time;
    };
  }

  static double IdleShareOfACore() {
    const std::clock_t before = std::clock();
    std::this_thread::sleep_for(std::chrono::seconds(1));
    return static_cast<double>(std::clock() - before) / CLOCKS_PER_SEC;
  }

  const osc::World& world_;
  BareSocket bare_;
  osc::Window<int64_t> window_;
  std::vector<int64_t> data_ = std::vector<int64_t>(kCells);
  int64_t stops_ = 0;
};

}  // namespace

int main() {
  setenv("OSC_TRANSPORT", "tcp", 1);
  const osc::World world = Checked(osc::World::Join());
  if (world.size() != 2) Check(absl::InvalidArgumentError("run this under oscrun -n 2"));
  Benchmark(world).Run();
}
